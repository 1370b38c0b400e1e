/*
 * evaluate.c
 *		One pass over a plan: from its inputs' deltas, through stages, to the view.
 */
#include "postgres.h"

#include "delta/detail.h"

void
plan_begin(ViewPlan *plan, TimestampTz old_clock)
{
	run_begin(&plan->detail->plans, old_clock);
	operators_begin();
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

	foreach(cell, detail->stages)
	{
		Stage *stage = lfirst(cell);

		stage_maintain(stage);
		change->changed_state |= delta_size(stage->delta) > 0;
		if (stage->recomputed_whole && spans_query(detail, stage))
			change->recomputed_whole =
				pnstrdup(stage->description, strcspn(stage->description, ":"));
	}
	plan_sweep_recalls(plan, true);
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
	Query *query =
		select_finish(select, operator_emit(plan->detail->root, select, VERSION_OLD));

	run_query(query, select->bindings, sink, arg);
}
