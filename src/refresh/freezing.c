/*
 * freezing.c
 *		What the option frozen_where means for a view's logs, readers and monitoring.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/setting.h"
#include "changelog/onlooker.h"
#include "changelog/spare.h"
#include "refresh/freezing.h"
#include "refresh/internal.h"

bool
view_needs_position(const ViewPlan *plan)
{
	const char *text;

	if (plan->obstacle == NULL)
		return true;
	text = options_of(plan->view).frozen_where;
	return text != NULL && frozen_where_moves(text, plan->view) &&
		   view_plan_literal(plan->view)->obstacle == NULL;
}

/* The view has this option already. */
static void
replace_option(Oid view, const char *name, const char *value)
{
	List *options = options_stored(view);
	ListCell *cell;

	foreach(cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			lfirst_node(DefElem, cell)->arg = (Node *) makeString(pstrdup(value));
	options_store(view, options);
}

Freeze *
freeze_for_reader(ViewPlan *plan, const ViewState *state)
{
	FreezeStart start = {plan, .as_of = GetCurrentTimestamp()};
	List *inputs;

	if (options_of(plan->view).frozen_where == NULL)
		return NULL;
	start.data_as_of = state != NULL ? view_data_as_of(state) : DT_NOBEGIN;
	if (state != NULL && view_needs_position(plan))
	{
		start.position = reader_peek(plan->view, GetActiveSnapshot(), &inputs);
		start.old_clock = state->clock;
		start.state_tables = state->state_tables;
	}
	if (start.position != NULL &&
		(list_difference_oid(plan->tables, inputs) != NIL ||
		 onlooker_obstacle(plan->tables, start.position, GetActiveSnapshot()) != NULL))
		start.position = NULL;
	return freeze_begin(start);
}

/* A session in another time zone would find rows not frozen, and remove them. */
static void
pin_all_settings(Oid view)
{
	const char *settings = options_of(view).refresh_settings;
	char *complete = settings_complete(settings);

	if (strcmp(complete, settings) != 0)
		replace_option(view, "refresh_settings", complete);
}

void
freezing_adopt(const ViewPlan *plan)
{
	const char *text = options_of(plan->view).frozen_where;
	FrozenRecord *record = frozen_record_fetch(plan->view, NULL);
	FrozenRecord first = {plan->view, .last_late_at = DT_NOBEGIN};

	if (text == NULL)
	{
		if (record != NULL)
		{
			frozen_record_delete(plan->view);
			restored_discard(plan->view, FROZEN_ROWS_KIND);
		}
		return;
	}
	if (!catalog_is_current())
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("option \"frozen_where\" needs a newer version of the extension"),
				 errhint("Run ALTER EXTENSION " EXTENSION_NAME " UPDATE.")));
	frozen_where_check(text, plan);
	pin_all_settings(plan->view);
	if (record != NULL && strcmp(record->condition, text) == 0)
		return;
	record = record ? record : &first;
	record->condition = text;
	record->horizon = GetCurrentTimestamp();
	record->purged = DT_NOBEGIN;
	frozen_record_store(record);
}

void
freezing_rename_column(Oid view, const char *name, const char *new_name)
{
	FrozenRecord *record = frozen_record_fetch(view, NULL);

	if (record == NULL)
		return;
	record->condition = frozen_where_rename(record->condition, name, new_name);
	frozen_record_store(record);
	replace_option(view, "frozen_where", record->condition);
}

/* ---- Another query ---- */

static void
refresh_one(void *view)
{
	refresh_views(list_make1_oid(*(Oid *) view), false);
}

/* That the old query fails may be why it is being replaced.  Then the new one settles. */
void
freezing_catch_up(Oid view)
{
	ErrorData *error = NULL;

	if (options_of(view).frozen_where != NULL && view_is_populated(view))
		error = attempt(refresh_one, &view);
	if (error != NULL && obstacle_in_rows(error->sqlerrcode) == NULL)
		ReThrowError(error);
}

void
freezing_bequeath(Oid view, Oid twin, TupleDesc columns, const AttrNumber *sources)
{
	Caller caller;
	ViewPlan *plan;

	if (options_of(view).frozen_where == NULL || !view_is_populated(view))
		return;
	caller = become_owner(view);
	plan = view_plan(view);
	PushActiveSnapshot(GetLatestSnapshot());
	freeze_bequeath(freeze_for_reader(plan, view_state_fetch(view, GetActiveSnapshot())),
					twin, columns, sources);
	PopActiveSnapshot();
	become_caller(caller);
	CommandCounterIncrement();
}

void
freezing_succeed(Oid view, Oid twin)
{
	FrozenRecord *record = frozen_record_fetch(view, NULL);
	FrozenRecord *twins = frozen_record_fetch(twin, NULL);

	if (record == NULL)
		return;
	record->horizon = twins->horizon;
	record->purged = twins->purged;
	record->discrepancy = twins->discrepancy;
	frozen_record_store(record);
}

/* ---- Partitions that need not be logged ---- */

typedef struct Inquiry
{
	Oid view;
	Oid relid;
	Oid partition;
	bool spares;
} Inquiry;

static void
inquire(void *arg)
{
	Inquiry *inquiry = arg;
	Caller caller = become_owner_to_read(inquiry->view);

	set_meanwhile("lock_timeout", "1ms");
	LockRelationOid(inquiry->view, AccessShareLock);
	inquiry->spares = is_managed(inquiry->view) &&
					  frozen_spares_partition(view_plan(inquiry->view), inquiry->relid,
											  inquiry->partition);

	/* A timeout that struck as its lock was granted must not outlive us. */
	CHECK_FOR_INTERRUPTS();
	become_caller(caller);
}

/* A view that cannot be planned just now gets the rows. */
static bool
view_spares_partition(Oid reader, Oid relid, Oid partition)
{
	Inquiry inquiry = {reader, relid, partition};
	ErrorData *error;

	if (options_of(reader).frozen_where == NULL)
		return false;
	error = attempt_and_undo(inquire, &inquiry);
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error == NULL && inquiry.spares;
}

void
freezing_init(void)
{
	reader_spares_partition = view_spares_partition;
}
