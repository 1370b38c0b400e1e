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
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "delta/operators/aggregate.h"

/* The columns and constants of an argument, which group.c may have left a row of them. */
static List *
add_fields(List *fields, Node *argument)
{
	ListCell *cell;

	if (!IsA(argument, RowExpr))
		return lappend(fields, argument);
	foreach(cell, ((RowExpr *) argument)->args)
		fields = add_fields(fields, lfirst(cell));
	return fields;
}

static List *
arguments_of(const Aggref *aggregate)
{
	return get_tlist_exprs(aggregate->args, false);
}

/* No column can hold an anonymous record. */
bool
distinct_is_storable(const Aggref *aggregate)
{
	List *fields = NIL;
	ListCell *cell;

	foreach(cell, arguments_of(aggregate))
	{
		if (IsA(lfirst(cell), RowExpr) && aggregate->aggfnoid != F_COUNT_ANY)
			return false;
		fields = add_fields(fields, lfirst(cell));
	}
	foreach(cell, fields)
		if (get_typtype(exprType(lfirst(cell))) == TYPTYPE_PSEUDO ||
			!OidIsValid(make_group_clause(exprType(lfirst(cell)))->sortop))
			return false;
	return fields != NIL;
}

/* What the aggregate gets for an argument: count() asks only that a row be there. */
static Node *
stand_in(Node *argument)
{
	return IsA(argument, RowExpr) ? makeBoolConst(true, false) : argument;
}

/* One row for each group and distinct arguments, which fill "blank" from "column" on. */
static DeltaOp *
distinct_arm(DeltaOp *source, List *clauses, const Aggref *aggregate, List *blank,
			 int column)
{
	int nkeys = list_length(clauses);
	List *arguments = arguments_of(aggregate);
	List *fields = NIL;
	List *columns = list_copy(blank);
	DeltaOp *distinct;
	ListCell *cell;

	foreach(cell, arguments)
		fields = add_fields(fields, lfirst(cell));
	clauses = list_copy(clauses);
	foreach(cell, fields)
	{
		SortGroupClause *clause =
			equal(fields, arguments) && list_length(fields) == 1 ?
				copyObject(linitial_node(SortGroupClause, aggregate->aggdistinct)) :
				make_group_clause(exprType(lfirst(cell)));

		clauses = lappend(clauses, clause);
		clause->tleSortGroupRef = list_length(clauses);
	}
	distinct = fold_create(
		map_create(
			source, aggregate->aggfilter ? list_make1(aggregate->aggfilter) : NIL,
			list_concat(list_truncate(desc_vars(source->desc, FIRST), nkeys), fields),
			NULL),
		clauses, NIL);
	for (int attno = 1; attno <= nkeys; attno++)
		lfirst(list_nth_cell(columns, attno - 1)) =
			desc_var(distinct->desc, FIRST, attno);
	for (int i = 0; i < list_length(arguments); i++)
		lfirst(list_nth_cell(columns, column - 1 + i)) =
			IsA(list_nth(arguments, i), RowExpr) ?
				stand_in(list_nth(arguments, i)) :
				(Node *) desc_var(distinct->desc, FIRST, nkeys + 1 + i);
	return map_create(distinct, NIL, columns, NULL);
}

/*
 * Rewrite f(DISTINCT x) as f(x) over an inner GROUP BY that counts each x.  Returns
 * the source UNION ALL those inner results, which each fill columns of their own.
 */
DeltaOp *
separate_distinct(DeltaOp *source, List *clauses, List *aggregates)
{
	List *columns = lappend(desc_vars(source->desc, FIRST), makeBoolConst(true, false));
	Expr *is_plain = (Expr *) makeVar(FIRST, (AttrNumber) list_length(columns), BOOLOID,
									  -1, InvalidOid, 0);
	List *distinct = NIL;
	List *blank = NIL;
	int column = source->desc->natts + 2;
	List *arms;
	ListCell *cell;

	foreach(cell, aggregates)
	{
		Aggref *aggregate = lfirst(cell);

		if (aggregate->aggdistinct == NIL || aggregate_is_extreme(aggregate))
			continue;
		distinct = lappend(distinct, aggregate);
		for (int i = 0; i < list_length(aggregate->args); i++)
			columns = lappend(
				columns, make_null_like(stand_in(list_nth(arguments_of(aggregate), i))));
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
		int count = list_length(aggregate->args);

		arms = lappend(arms, distinct_arm(source, clauses, aggregate, blank, column));
		aggregate->args = make_target_list(list_truncate(
			list_copy_tail(desc_vars(desc_of(blank), FIRST), column - 1), count));
		column += count;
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
