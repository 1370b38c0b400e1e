/*
 * common.c
 *		Computing once a join that several stages are loaded from.
 *
 * Each set of a ROLLUP is a stage of its own, as are the values of a DISTINCT aggregate.
 * They share the delta of their source.  To be loaded they share its rows, in a bag.
 */
#include "postgres.h"

#include "delta/operators/common.h"

/* The operator's own note has its Findings. */
static Bag **
rows_of(Evaluation *eval, const DeltaOp *op)
{
	return evaluation_note(eval, &op->readers, sizeof(Bag *));
}

/* Going down through maps, the first operator that has several readers; or NULL. */
static DeltaOp *
common_part(DeltaOp *op)
{
	while (op->readers <= 1 && operator_is_map(op))
		op = operator_input(op, 0);
	return op->readers > 1 ? op : NULL;
}

static DeltaOp *
common_part_of(const Stage *stage)
{
	return stage->template != NULL ? common_part(linitial(stage->sources)) : NULL;
}

static bool
is_needed_by(const List *stages, const DeltaOp *common)
{
	ListCell *cell;

	foreach(cell, stages)
		if (common_part_of(lfirst(cell)) == common)
			return true;
	return false;
}

/* One table is as quick to scan again as a bag is, and workers can share that. */
static bool
is_worth_keeping(DeltaOp *op)
{
	List *scans = operator_scans(op, NIL);
	ListCell *cell;

	foreach(cell, scans)
		if (((TableScan *) lfirst(cell))->is_self)
			return false;
	return list_length(scans) > 1;
}

void
common_rows_compute(Evaluation *eval, const Stage *stage, const List *later)
{
	DeltaOp *common = common_part_of(stage);
	Bag *rows;

	if (common == NULL || *rows_of(eval, common) != NULL ||
		!is_needed_by(later, common) || !is_worth_keeping(common))
		return;
	rows = bag_create(eval->bags, common->desc);
	operator_run(eval, common, sink_into_bag, rows);
	*rows_of(eval, common) = rows;
}

void
common_rows_release(Evaluation *eval, const Stage *stage, const List *later)
{
	DeltaOp *common = common_part_of(stage);

	if (common == NULL || *rows_of(eval, common) == NULL || is_needed_by(later, common))
		return;
	bag_clear(*rows_of(eval, common));
	*rows_of(eval, common) = NULL;
}

DeltaOp *
with_common_rows(Evaluation *eval, DeltaOp *source)
{
	DeltaOp *common = source->narrow ? NULL : common_part(source);
	DeltaOp *rows;

	if (common == NULL || *rows_of(eval, common) == NULL)
		return source;
	rows = constant_create(*rows_of(eval, common));
	rows->narrow = false;
	return operator_replace(source, common, rows);
}
