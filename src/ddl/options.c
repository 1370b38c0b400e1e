/*
 * options.c
 *		CREATE and ALTER statements that carry our options.
 *
 * We take the options out, let the server run the rest with all its checks and event
 * triggers, and then store them and act on them.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/extension.h"
#include "changelog/changelog.h"
#include "ddl/view.h"
#include "refresh/refresh.h"

static DefElem *
find_option(const List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return lfirst(cell);
	return NULL;
}

/* Without the extension, this is the server's own error, plus the way out of it. */
static bool
has_our_options(List *definitions)
{
	ListCell *cell;

	if (catalog_is_installed())
		return options_extract(&definitions) != NIL;
	foreach(cell, definitions)
		if (options_is_ours(lfirst(cell)))
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unrecognized parameter \"%s\"",
						lfirst_node(DefElem, cell)->defname),
				 errhint("Run CREATE EXTENSION protonbase_ivm in this database first.")));
	return false;
}

/* Validate a relation's whole set of options, and spell the mode our way. */
static void
check_options(List *options, char relkind)
{
	RelationOptions parsed = options_parse(options, relkind);
	ListCell *cell;

	foreach(cell, options)
		if (find_option(options, lfirst_node(DefElem, cell)->defname) != lfirst(cell))
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("parameter \"%s\" specified more than once",
								   lfirst_node(DefElem, cell)->defname)));
	if (parsed.refresh_mode != REFRESH_MODE_NONE)
		find_option(options, "refresh_mode")->arg =
			(Node *) makeString(pstrdup(refresh_mode_name(parsed.refresh_mode)));
	else if (relkind == RELKIND_MATVIEW && options != NIL)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("option \"%s\" needs a refresh_mode",
					linitial_node(DefElem, options)->defname),
			 errhint("Set refresh_mode to 'incremental', 'auto' or 'full' as well.")));
}

/* Store a relation's options, and do what they ask for. */
static void
put_in_force(Oid relid, List *options, bool restoring)
{
	options_store(relid, options);

	/* pg_upgrade brings our tables along, with all that follows from the options. */
	if (IsBinaryUpgrade)
		return;
	if (get_rel_relkind(relid) != RELKIND_MATVIEW)
	{
		const char *obstacle = options ? changelog_obstacle(relid) : NULL;

		if (obstacle != NULL)
			ereport(
				restoring ? WARNING : ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot keep the history of %s \"%s\"", obstacle,
						get_rel_name(relid)),
				 errhint(
					 "Leave out history_retention, or use an ordinary logged table.")));
		changelog_sync(relid);
	}
	else if (options != NIL)
		view_adopt(relid, restoring);
	else
		view_release(relid);
}

/* The options of CREATE TABLE, CREATE TABLE AS or CREATE MATERIALIZED VIEW. */
static List **
options_in(Node *stmt)
{
	return IsA(stmt, CreateStmt) ? &((CreateStmt *) stmt)->options :
								   &((CreateTableAsStmt *) stmt)->into->options;
}

static Oid
created_relation(Node *stmt)
{
	RangeVar *name = IsA(stmt, CreateStmt) ? ((CreateStmt *) stmt)->relation :
											 ((CreateTableAsStmt *) stmt)->into->rel;

	return get_relname_relid(name->relname, RangeVarGetCreationNamespace(name));
}

/* Under IF NOT EXISTS, another session may just have made it. */
static bool
created_by_us(Oid relid)
{
	Relation relation = relation_open(relid, AccessShareLock);
	bool ours = relation->rd_createSubid != InvalidSubTransactionId;

	relation_close(relation, AccessShareLock);
	return ours;
}

/*
 * A view is created empty and then refreshed: the statement's own snapshot is older
 * than the capture, and would miss the writers that installing it waits for.
 */
void
create_with_options(Utility *utility)
{
	Node *stmt = utility->plan->utilityStmt;
	bool is_view = IsA(stmt, CreateTableAsStmt) &&
				   ((CreateTableAsStmt *) stmt)->objtype == OBJECT_MATVIEW;
	bool populate = is_view && !((CreateTableAsStmt *) stmt)->into->skipData;
	List *options;
	Oid existing;
	Oid relid;

	if (!has_our_options(*options_in(stmt)))
	{
		utility_run(utility);
		return;
	}
	stmt = utility_writable_statement(utility);
	options = options_extract(options_in(stmt));
	check_options(options, is_view ? RELKIND_MATVIEW : RELKIND_RELATION);
	if (is_view)
		((CreateTableAsStmt *) stmt)->into->skipData = true;

	existing = created_relation(stmt);
	utility_run(utility);
	CommandCounterIncrement();
	relid = created_relation(stmt);
	if (relid == existing || !created_by_us(relid))
		return;

	/* Every dump turns check_function_bodies off, for just this kind of reason. */
	put_in_force(relid, options, !populate && !check_function_bodies);
	if (populate)
	{
		RefreshOutcome outcome = refresh_views(list_make1_oid(relid), true);

		if (utility->result != NULL)
			SetQueryCompletion(utility->result, CMDTAG_SELECT, outcome.rows_inserted);
	}
}

static bool
changes_options(const AlterTableCmd *command)
{
	return command->subtype == AT_SetRelOptions || command->subtype == AT_ResetRelOptions;
}

static bool
concerns_us(const AlterTableStmt *stmt)
{
	bool changes_any = false;
	bool ours = false;
	ListCell *cell;

	if (stmt->objtype != OBJECT_TABLE && stmt->objtype != OBJECT_MATVIEW)
		return false;
	foreach(cell, stmt->cmds)
	{
		AlterTableCmd *command = lfirst(cell);

		changes_any |= changes_options(command);
		if (command->subtype == AT_SetRelOptions ||
			(command->subtype == AT_ResetRelOptions && catalog_is_installed()))
			ours |= has_our_options((List *) command->def);
	}
	return ours ||
		   (changes_any && catalog_is_installed() &&
			options_stored(RangeVarGetRelid(stmt->relation, NoLock, true)) != NIL);
}

/* Apply the statement's SET and RESET to our options, and leave it with the rest. */
static List *
take_changes(AlterTableStmt *stmt, List *options)
{
	ListCell *cell;

	foreach(cell, stmt->cmds)
	{
		AlterTableCmd *command = lfirst(cell);
		List *ours =
			changes_options(command) ? options_extract((List **) &command->def) : NIL;
		ListCell *option;

		foreach(option, ours)
			options = list_delete_ptr(
				options, find_option(options, lfirst_node(DefElem, option)->defname));
		if (command->subtype == AT_SetRelOptions)
			options = list_concat(options, ours);
		else if (find_option(ours, "refresh_mode") != NULL)
			options = NIL; /* the others mean nothing without it */
		if (changes_options(command) && command->def == NULL)
			stmt->cmds = foreach_delete_current(stmt->cmds, cell);
	}
	return options;
}

void
alter_with_options(Utility *utility)
{
	AlterTableStmt *stmt = (AlterTableStmt *) utility->plan->utilityStmt;
	Oid relid =
		concerns_us(stmt) ? AlterTableLookupRelation(stmt, AccessShareLock) : InvalidOid;
	char relkind = get_rel_relkind(relid);
	List *before;
	List *after;

	if (relkind != RELKIND_MATVIEW && relkind != RELKIND_RELATION &&
		relkind != RELKIND_PARTITIONED_TABLE)
	{
		utility_run(utility);
		return;
	}
	PreventCommandIfReadOnly(GetCommandTagName(CreateCommandTag((Node *) stmt)));
	if (relkind == RELKIND_MATVIEW)
		refresh_lock(relid);
	LockRelationOid(relid, ShareUpdateExclusiveLock);

	before = options_stored(relid);
	after = take_changes((AlterTableStmt *) utility_writable_statement(utility),
						 copyObject(before));
	check_options(after, relkind);
	PG_TRY();
	{
		options_lift(relid);
		utility_run(utility);
	}
	PG_FINALLY();
	{
		options_end_lift();
	}
	PG_END_TRY();

	CommandCounterIncrement();
	if (equal(before, after))
		options_store(relid, after);
	else
		put_in_force(relid, after, false);
}
