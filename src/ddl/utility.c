/*
 * utility.c
 *		The hooks through which statements about views reach us.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "ddl/table.h"
#include "ddl/view.h"
#include "refresh/refresh.h"

static ProcessUtility_hook_type next_process_utility;
static object_access_hook_type next_object_access;

/*
 * Has a statement set about dropping a view?  Its state tables may be part of the same
 * cascade, so we clean up when that is over.
 */
static bool dropped_view = false;

/* Hand the statement on to the server. */
void
utility_run(const Utility *utility)
{
	next_process_utility(utility->plan, utility->text, utility->read_only_tree,
						 utility->context, utility->params, utility->environment,
						 utility->dest, utility->result);
}

/*
 * Run a statement to which we add work, with the server's read-only check and event
 * triggers around the whole of it, so that a trigger never sees it half done.
 */
void
utility_extend(Utility *utility, void (*run)(Utility *))
{
	Node *stmt = utility->plan->utilityStmt;
	const char *command = GetCommandTagName(CreateCommandTag(stmt));
	bool began_events;

	if (utility->context == PROCESS_UTILITY_SUBCOMMAND)
	{
		run(utility);
		return;
	}
	PreventCommandIfReadOnly(command);
	PreventCommandIfParallelMode(command);
	began_events = EventTriggerBeginCompleteQuery();
	PG_TRY();
	{
		EventTriggerDDLCommandStart(stmt);
		run(utility);
		EventTriggerSQLDrop(stmt);
		EventTriggerDDLCommandEnd(stmt);
	}
	PG_FINALLY();
	{
		if (began_events)
			EventTriggerEndCompleteQuery();
	}
	PG_END_TRY();
}

static void
run_as_subcommand(void *arg)
{
	Utility part = *(const Utility *) arg;

	part.context = PROCESS_UTILITY_SUBCOMMAND;
	utility_run(&part);
}

/* The server's part of such a statement, which fires no event triggers of its own. */
void
utility_run_part(const Utility *utility)
{
	if (utility->context == PROCESS_UTILITY_SUBCOMMAND)
		utility_run(utility);
	else
		table_watch_statement(utility->plan->utilityStmt, run_as_subcommand,
							  unconstify(Utility *, utility));
}

/* The statement, copied first if it belongs to a cached plan. */
Node *
utility_writable_statement(Utility *utility)
{
	if (utility->read_only_tree)
		utility->plan = copyObject(utility->plan);
	utility->read_only_tree = false;
	return utility->plan->utilityStmt;
}

static void
note_object_access(ObjectAccessType access, Oid class, Oid object, int subobject,
				   void *arg)
{
	if (next_object_access)
		next_object_access(access, class, object, subobject, arg);
	if (class != RelationRelationId || subobject != 0 ||
		(access != OAT_DROP && access != OAT_POST_ALTER) ||
		get_rel_relkind(object) != RELKIND_MATVIEW || IsBinaryUpgrade ||
		!catalog_is_installed())
		return;

	if (access == OAT_POST_ALTER)
		view_moved(object);
	else
		dropped_view = true;
}

static void
release_dropped_views(void)
{
	dropped_view = false;
	CommandCounterIncrement();
	if (catalog_is_installed())
		view_release_orphans();
}

static void
forget_dropped_views(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		dropped_view = false;
}

/* Options that outlived the extension would make the next dump fail to restore. */
static void
strip_all_options(void)
{
	Relation pg_class = table_open(RelationRelationId, AccessShareLock);
	List *rows = catalog_fetch_all(pg_class, NULL);
	ListCell *cell;

	table_close(pg_class, AccessShareLock);
	foreach(cell, rows)
	{
		Oid relid = ((Form_pg_class) GETSTRUCT((HeapTuple) lfirst(cell)))->oid;

		if (options_stored(relid) == NIL)
			continue;
		LockRelationOid(relid, ShareUpdateExclusiveLock);
		if (options_stored(relid) != NIL)
			options_store(relid, NIL);
	}
}

static void
drop_statement(const Utility *utility)
{
	bool was_installed = catalog_is_installed();

	utility_run(utility);
	if (!was_installed)
		return;
	CommandCounterIncrement();
	if (!catalog_is_installed())
		strip_all_options();
}

static void
index_statement(const Utility *utility, const IndexStmt *stmt)
{
	Oid relid;

	utility_run(utility);
	if (stmt->concurrent || IsBinaryUpgrade || !catalog_is_installed() ||
		InSecurityRestrictedOperation())
		return;
	relid = RangeVarGetRelid(stmt->relation, NoLock, true);
	if (get_rel_relkind(relid) == RELKIND_MATVIEW)
		view_indexed(relid);
}

static void
replace_view(const Utility *utility, const ViewStmt *stmt)
{
	Oid relid = RangeVarGetRelid(stmt->view, NoLock, true);

	utility_run(utility);
	if (OidIsValid(relid) && !IsBinaryUpgrade && catalog_is_installed())
		on_commit_reconsider(relid);
}

static void
process_utility(PlannedStmt *plan, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *environment, DestReceiver *dest,
				QueryCompletion *result)
{
	Utility utility = {plan,   text,		read_only_tree, context,
					   params, environment, dest,			result};
	Node *stmt = plan->utilityStmt;

	if (IsA(stmt, CreateStmt) || IsA(stmt, CreateTableAsStmt))
		create_with_options(&utility);
	else if (IsA(stmt, AlterTableStmt))
		alter_with_options(&utility);
	else if (IsA(stmt, RefreshMatViewStmt))
		refresh_statement(&utility);
	else if (IsA(stmt, DropStmt) || IsA(stmt, DropOwnedStmt))
		drop_statement(&utility);
	else if (IsA(stmt, IndexStmt) && context != PROCESS_UTILITY_SUBCOMMAND)
		index_statement(&utility, (IndexStmt *) stmt);
	else if (IsA(stmt, ViewStmt) && ((ViewStmt *) stmt)->replace)
		replace_view(&utility, (ViewStmt *) stmt);
	else
		utility_run(&utility);

	if (dropped_view && !IsA(stmt, TransactionStmt))
		release_dropped_views();
}

void
view_ddl_init(void)
{
	next_process_utility =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_object_access = object_access_hook;
	object_access_hook = note_object_access;
	RegisterXactCallback(forget_dropped_views, NULL);
}
