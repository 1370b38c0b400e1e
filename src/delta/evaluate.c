/*
 * evaluate.c
 *		One pass over a plan: from change logs, through stages, to the view's change.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "delta/detail.h"

void
plan_begin(ViewPlan *plan, TimestampTz old_clock)
{
	run_begin(&plan->detail->plans, old_clock);
	operators_begin();
}

/* Returns the number of log rows, or -1 at a cut. */
static int64
read_input(Input *input, const LogPosition *since)
{
	Bitmapset *columns = NULL;
	int64 count = 0;
	Relation relation;
	LogScan *scan;
	TupleTableSlot *row;
	int sign;
	ListCell *cell;

	foreach(cell, input->attnos)
		columns = bms_add_member(columns, lfirst_int(cell));
	relation = table_open(input->relid, NoLock);
	scan = changelog_scan_begin(relation, columns, since, GetActiveSnapshot());
	for (; (row = changelog_scan_next(scan, &sign)) != NULL; count++)
	{
		progress_count_row();
		bag_add_columns(sign > 0 ? input->delta->inserted : input->delta->deleted, row,
						input->attnos);
	}
	if (changelog_scan_was_cut(scan))
		count = -1;
	changelog_scan_end(scan);
	table_close(relation, NoLock);
	return count;
}

/*
 * Read the logs of those inputs that are listed as "changed".  Returns how
 * many log rows that took, or -1 if a log was cut.
 */
int64
plan_read_changes(ViewPlan *plan, const LogPosition *since, const List *changed)
{
	int64 total = 0;
	ListCell *cell;

	foreach(cell, plan->detail->inputs)
	{
		Input *input = lfirst(cell);
		int64 count;

		input->delta = delta_create(input->desc);
		count = list_member_oid(changed, input->relid) ? read_input(input, since) : 0;
		if (count < 0)
			return -1;
		total += count;
	}
	return total;
}

/* What was read for one of the plan's tables, not netted; NULL if the plan ignores it. */
const Delta *
plan_input_delta(const ViewPlan *plan, Oid table)
{
	ListCell *cell;

	foreach(cell, plan->detail->inputs)
		if (((Input *) lfirst(cell))->relid == table)
			return ((Input *) lfirst(cell))->delta;
	return NULL;
}

static void
net_inputs(const PlanDetail *detail)
{
	ListCell *cell;

	foreach(cell, detail->inputs)
		delta_net(((Input *) lfirst(cell))->delta);
}

/* Does it read every table of the view itself, and not through another stage? */
static bool
spans_query(const PlanDetail *detail, const Stage *stage)
{
	List *scans = NIL;
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, stage->sources)
		scans = operator_scans(lfirst(cell), scans);
	foreach(cell, scans)
		if (((TableScan *) lfirst(cell))->input != NULL)
			inputs = list_append_unique_ptr(inputs, ((TableScan *) lfirst(cell))->input);
	return inputs != NIL && list_length(inputs) == list_length(detail->inputs);
}

/*
 * Bring the state tables up to date, and work out the view's change.  Unless
 * "trust_keys", the plan's constraints may not have held at the old position.
 */
ViewChange *
plan_derive(ViewPlan *plan, bool trust_keys, const Bitmapset *unique_columns)
{
	PlanDetail *detail = plan->detail;
	ViewChange *change = palloc0(sizeof(ViewChange));
	ListCell *cell;

	net_inputs(detail);
	foreach(cell, detail->stages)
	{
		Stage *stage = lfirst(cell);

		stage_maintain(stage);
		change->changed_state |= delta_size(stage->delta) > 0;
		if (stage->recomputed_whole && spans_query(detail, stage))
			change->recomputed_whole =
				pnstrdup(stage->description, strcspn(stage->description, ":"));
	}
	if (detail->anchor != NULL && trust_keys)
		keyed_derive(plan, unique_columns, change);
	else
		change->delta = operator_delta(detail->root);
	return change;
}

/* Produce all the view's rows.  Its state tables must be up to date. */
void
plan_run(ViewPlan *plan, RowSink sink, void *arg)
{
	if (plan->detail->stages == NIL)
		run_query(plan->detail->query, NULL, sink, arg);
	else
		operator_run(plan->detail->root, sink, arg);
}

/* Produce the rows that the query gave before the changes that have been read. */
void
plan_run_rewound(ViewPlan *plan, RowSink sink, void *arg)
{
	Select *select = select_begin(NULL);
	Query *query;

	net_inputs(plan->detail);
	query = select_finish(select, operator_emit(plan->detail->root, select, VERSION_OLD));
	run_query(query, select->bindings, sink, arg);
}
