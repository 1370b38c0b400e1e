/*
 * window_ties.c
 *		Making a window see peers in the same order as the window that it reads.
 *
 * A query that finds gaps with lag(), and then counts them in the same order, relies on
 * that.  The server does not sort the rows again.  We pass the lower stage's tie numbers
 * up, through the filters and projections between the two.
 */
#include "postgres.h"

#include "delta/operators/window.h"

/* The column that orders the stage's peers, if it has this partition and order; or zero.
 */
static AttrNumber
ties_of_stage(const Stage *stage, const List *key, const List *order)
{
	const Window *window = (const Window *) stage;

	if (stage == NULL || stage->rule != STAGE_ORDERED_WINDOW || window->is_backward ||
		list_difference_int(key, stage->source_key) != NIL ||
		list_difference_int(stage->source_key, key) != NIL ||
		!equal(order, list_truncate(list_copy(window->sort_clauses), window->nclauses)))
		return InvalidAttrNumber;
	return window_ties(window);
}

/* The column of a map's input that one of its own passes on; or zero. */
static int
column_below(const DeltaOp *map, int attno)
{
	Var *column = list_nth(map->columns, attno - 1);

	return IsA(column, Var) ? column->varattno : InvalidAttrNumber;
}

AttrNumber
inherit_ties(DeltaOp **op, const List *key, const List *order)
{
	List *key_below = NIL;
	List *order_below = (List *) copyObjectImpl(order);
	DeltaOp *input;
	AttrNumber ties;
	ListCell *cell;

	if (operator_as_scan(*op) != NULL)
		return ties_of_stage(operator_as_scan(*op)->stage, key, order);
	if (!operator_is_map(*op))
		return InvalidAttrNumber;

	foreach(cell, key)
		key_below = lappend_int(key_below, column_below(*op, lfirst_int(cell)));
	foreach(cell, order_below)
		lfirst_node(SortGroupClause, cell)->tleSortGroupRef =
			column_below(*op, (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef);
	if (list_member_int(list_concat(clause_columns(order_below), key_below), 0))
		return InvalidAttrNumber;
	input = operator_input(*op, 0);
	ties = inherit_ties(&input, key_below, order_below);
	if (ties == InvalidAttrNumber)
		return InvalidAttrNumber;

	*op = operator_with_input(*op, 0, input);
	(*op)->columns =
		lappend(list_copy((*op)->columns), desc_var(input->desc, FIRST, ties));
	(*op)->desc = desc_of((*op)->columns);
	return (AttrNumber) (*op)->desc->natts;
}
