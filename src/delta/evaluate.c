/*
 * evaluate.c
 *		One pass over a plan: from its inputs' deltas, through stages, to the view.
 */
#include "postgres.h"

#include "delta/detail.h"
#include "delta/query/parsing.h"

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
	if (plan->obstacle != NULL)
		plan_run_as_written(plan, sink, arg);
	else if (plan->detail->stages == NIL)
		run_query(plan->detail->query, NULL, sink, arg);
	else
		operator_run(plan->detail->root, sink, arg);
}

/* Likewise, but with no use of operators or state.  No delta may build on these rows. */
void
plan_run_as_written(ViewPlan *plan, RowSink sink, void *arg)
{
	run_query_as_written(plan->detail->query, sink, arg);
}

static void
discard_row(TupleTableSlot *row, void *arg)
{
}

/* Raise an error if the query, as of now, parses a text that reads the clock. */
void
plan_check_texts(ViewPlan *plan)
{
	run_query(plan->detail->query, NULL, discard_row, NULL);
}

/* Does recomputing it evaluate anything that its query does not? */
bool
plan_may_fail_alone(const ViewPlan *plan)
{
	return plan->obstacle == NULL && (plan->detail->stages != NIL || plan->parses_times);
}

/*
 * Why the present rows cannot be maintained, if evaluating them raised this error; NULL
 * if it cannot have come from an expression.  Quotes no row, since anyone may read it.
 */
const char *
obstacle_in_rows(int sqlstate)
{
	if (sqlstate == ERRCODE_TEXT_READS_CLOCK)
		return "a row has text whose date or time depends on the current time";
	if (ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_DATA_EXCEPTION ||
		ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_PLPGSQL_ERROR ||
		sqlstate == ERRCODE_CARDINALITY_VIOLATION || sqlstate == ERRCODE_CHECK_VIOLATION)
		return psprintf(
			"computing its state raised SQLSTATE %s, which its query does not",
			unpack_sql_state(sqlstate));
	return NULL;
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
