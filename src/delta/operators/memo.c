/*
 * memo.c
 *		Storing the results of a subquery that need not give the same answer twice.
 *
 * A correlated array_agg(), or LIMIT with ties, cannot be run again to learn what it
 * returned before.  So we store the rows of the dependent operator, which begin with
 * the row x of its input X that they came from.  Each x is also stored as a marker,
 * so that X's old rows are known too, and X is never read for them.
 *
 *		K = X+ + X- + the touched rows of X
 *		stored rows for K  :=  markers and results for (their markers + X+ - X-)
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "delta/operators/operator.h"

static DeltaOp *
dependent_of(const Stage *stage)
{
	return linitial(stage->sources);
}

/* The last column is true in a result, and NULL in a marker. */
static DeltaOp *
as_results(DeltaOp *dependent)
{
	return map_create(
		dependent, NIL,
		lappend(desc_vars(dependent->desc, FIRST), makeBoolConst(true, false)), NULL);
}

static Bag *
markers_and_results(Stage *stage, Bag *rows)
{
	Bag *result = bag_create(stage->desc);
	List *padded = attno_range(1, rows->desc->natts);

	while (list_length(padded) < stage->desc->natts)
		padded = lappend_int(padded, 0);
	foreach_row(scan, rows)
		bag_add_columns(result, scan.row, padded);
	if (rows->count > 0)
		operator_collect(as_results(operator_with_input(dependent_of(stage), 0,
														constant_create(rows))),
						 VERSION_NEW, result);
	return result;
}

static void
memo_compute(Stage *stage, RowSink sink, void *arg)
{
	DeltaOp *input = operator_input(dependent_of(stage), 0);
	Bag *rows = bag_create(input->desc);

	operator_run(input, sink_into_bag, rows);
	foreach_row(scan, markers_and_results(stage, rows))
		sink(scan.row, arg);
}

static void
memo_maintain(Stage *stage, Target *state)
{
	DeltaOp *input = operator_input(dependent_of(stage), 0);
	Delta *delta = operator_delta(input);
	Bag *keys = bag_distinct(bag_union(bag_union(delta->inserted, delta->deleted),
									   operator_touched(dependent_of(stage))),
							 stage->key);
	Bag *rows = bag_create(input->desc);
	List *marker = key_attnos(stage->key);

	foreach_row(scan, target_fetch(state, keys))
		if (slot_attisnull(scan.row, stage->desc->natts))
			bag_add_columns(rows, scan.row, marker);
	bag_add_all(rows, delta->inserted);
	target_replace(state, keys,
				   markers_and_results(stage, bag_minus(rows, delta->deleted)));
}

static const StageKind memo_kind = {
	.size = sizeof(Stage), .compute = memo_compute, .maintain = memo_maintain};

/* The dependent operator's columns must begin with all those of its first input. */
DeltaOp *
memo_create(DeltaOp *dependent)
{
	TupleDesc desc = as_results(dependent)->desc;
	Stage *stage = stage_allocate(&memo_kind, list_make1(dependent), desc, NIL);

	stage->key =
		key_create(desc, attno_range(1, operator_input(dependent, 0)->desc->natts), true);
	stage->description = "Stored subquery: runs again for changed and touched rows only; "
						 "keeps its result";
	return map_create(scan_stage(stage), list_make1(desc_var(desc, FIRST, desc->natts)),
					  desc_vars(dependent->desc, FIRST), NULL);
}
