/*
 * setop.c
 *		INTERSECT and EXCEPT, by counting.
 *
 * An aggregate keeps, for each distinct row, its copies l on the left and r on the
 * right.  The result has that row
 *
 *		INTERSECT		if l > 0 and r > 0		INTERSECT ALL	least(l, r) times
 *		EXCEPT			if l > 0 and r = 0		EXCEPT ALL		l - r times
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "delta/operators/operator.h"

/* The rows, with two more columns: is it from the left, and is it from the right? */
static DeltaOp *
tagged(DeltaOp *side, bool is_left)
{
	List *tags =
		list_make2(makeBoolConst(is_left, false), makeBoolConst(!is_left, false));

	return map_create(side, NIL, list_concat(desc_vars(side->desc, FIRST), tags), NULL);
}

/* Each row of the input, as often as a bound expression says. */
static DeltaOp *
repeated(DeltaOp *input, Node *times)
{
	Query *query = make_query();
	FuncExpr *series = (FuncExpr *) make_call(
		F_GENERATE_SERIES_INT8_INT8, list_make2(make_int8(1), copyObject(times)));

	series->funcretset = true;
	IncrementVarSublevelsUp((Node *) series, 1, 0);
	query->targetList = make_target_list(list_make1(series));
	query->hasTargetSRFs = true;
	return lateral_create(input, query, false, NULL);
}

DeltaOp *
setop_create(SetOperation type, bool all, List *clauses, DeltaOp *left, DeltaOp *right)
{
	int ncolumns = left->desc->natts;
	DeltaOp *both = union_create(list_make2(tagged(left, true), tagged(right, false)));
	List *counts = NIL;
	DeltaOp *counted;
	Node *l;
	Node *r;
	Node *times;
	List *quals = NIL;

	for (int tag = ncolumns + 1; tag <= ncolumns + 2; tag++)
		counts =
			lappend(counts, make_aggregate(F_COUNT_, NULL,
										   (Expr *) desc_var(both->desc, FIRST, tag)));
	counted = aggregate_create(both, clauses, counts, NIL);
	l = (Node *) desc_var(counted->desc, FIRST, ncolumns + 1);
	r = (Node *) desc_var(counted->desc, FIRST, ncolumns + 2);
	times =
		make_call(type == SETOP_INTERSECT ? F_INT8SMALLER : F_INT8MI, list_make2(l, r));

	if (all)
		counted = repeated(counted, times);
	else
		quals = list_make1(make_call(F_INT8GT, list_make2(times, make_int8(0))));
	if (!all && type == SETOP_EXCEPT)
		quals = lappend(quals, make_equality(r, make_int8(0)));
	return map_create(counted, quals,
					  list_truncate(desc_vars(counted->desc, FIRST), ncolumns), NULL);
}
