/*
 * distinct.c
 *		SELECT DISTINCT, and DISTINCT inside an aggregate.
 *
 *		distinct(X) = the keys of X GROUP BY all columns
 *
 * so aggregate.c counts the copies of each row, which leaves when its count is zero.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"

#include "delta/operators/accumulator.h"

/* One row for each group and distinct argument, in the layout of "blank". */
static DeltaOp *
distinct_arm(DeltaOp *source, List *clauses, const Aggref *aggregate, List *blank,
			 int column)
{
	int nkeys = list_length(clauses);
	Node *argument = (Node *) linitial_node(TargetEntry, aggregate->args)->expr;
	SortGroupClause *clause =
		copyObject(linitial_node(SortGroupClause, aggregate->aggdistinct));
	List *values =
		lappend(list_truncate(desc_vars(source->desc, FIRST), nkeys), argument);
	DeltaOp *distinct;
	List *columns = list_copy(blank);

	clause->tleSortGroupRef = nkeys + 1;
	distinct = fold_create(
		map_create(source, aggregate->aggfilter ? list_make1(aggregate->aggfilter) : NIL,
				   values, NULL),
		lappend(list_copy(clauses), clause), NIL);
	for (int attno = 1; attno <= nkeys; attno++)
		lfirst(list_nth_cell(columns, attno - 1)) =
			desc_var(distinct->desc, FIRST, attno);
	lfirst(list_nth_cell(columns, column - 1)) =
		desc_var(distinct->desc, FIRST, nkeys + 1);
	return map_create(distinct, NIL, columns, NULL);
}

/*
 * Rewrite f(DISTINCT x) as f(x) over an inner GROUP BY that counts each x.  Returns
 * the source UNION ALL those inner results, which each fill a column of their own.
 */
DeltaOp *
separate_distinct(DeltaOp *source, List *clauses, List *aggregates)
{
	List *columns = lappend(desc_vars(source->desc, FIRST), makeBoolConst(true, false));
	Expr *is_plain = (Expr *) makeVar(FIRST, (AttrNumber) list_length(columns), BOOLOID,
									  -1, InvalidOid, 0);
	List *distinct = NIL;
	List *blank = NIL;
	List *arms;
	ListCell *cell;

	foreach(cell, aggregates)
	{
		Aggref *aggregate = lfirst(cell);

		if (aggregate->aggdistinct == NIL || aggregate_is_extreme(aggregate))
			continue;
		distinct = lappend(distinct, aggregate);
		columns = lappend(
			columns,
			make_null_like((Node *) linitial_node(TargetEntry, aggregate->args)->expr));
	}
	if (distinct == NIL)
		return source;

	/* A FILTER of its own is not enough: a constant or a key holds in every arm. */
	foreach(cell, list_difference_ptr(aggregates, distinct))
		lfirst_node(Aggref, cell)->aggfilter = (Expr *) make_and_qual(
			(Node *) lfirst_node(Aggref, cell)->aggfilter, (Node *) is_plain);

	foreach(cell, columns)
		blank = lappend(blank, make_null_like(lfirst(cell)));
	arms = list_make1(map_create(source, NIL, columns, NULL));
	foreach(cell, distinct)
	{
		Aggref *aggregate = lfirst(cell);
		int column = source->desc->natts + 2 + foreach_current_index(cell);

		arms = lappend(arms, distinct_arm(source, clauses, aggregate, blank, column));
		aggregate->args =
			make_target_list(list_make1(desc_var(desc_of(blank), FIRST, column)));
		aggregate->aggdistinct = NIL;
		aggregate->aggfilter = NULL;
	}
	return union_create(arms);
}

/* The clauses name all the source's columns in order, some perhaps twice. */
DeltaOp *
distinct_create(DeltaOp *source, List *clauses)
{
	List *once = NIL;
	List *count = list_make1(make_aggregate(F_COUNT_, NULL, NULL));
	DeltaOp *counted;
	ListCell *cell;

	foreach(cell, clauses)
		if ((int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef > list_length(once))
			once = lappend(once, lfirst(cell));
	if (once != NIL)
		return fold_create(source, once, NIL);

	/* With no key there would be a row even for no input. */
	counted = fold_create(source, NIL, count);
	return map_create(
		counted,
		list_make1(make_call(
			F_INT8GT, list_make2(desc_var(counted->desc, FIRST, 1), make_int8(0)))),
		NIL, NULL);
}
