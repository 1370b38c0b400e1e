/*
 * window_ties.c
 *		Making a window see peers in the same order as the window that it reads.
 *
 * A query that finds gaps with lag(), and then counts them in the same order, relies on
 * that.  The server does not sort the rows again.  We pass the lower stage's tie numbers
 * up, through the filters, projections and totals between the two.
 */
#include "postgres.h"

#include "delta/operators/window.h"

static bool
is_forward_window(const Stage *stage)
{
	return stage->rule == STAGE_ORDERED_WINDOW && !((const Window *) stage)->is_backward;
}

/* The column that orders the stage's peers; zero if it has none. */
static AttrNumber
own_ties(const Stage *stage)
{
	if (stage->rule == STAGE_TOP_ROWS)
		return (AttrNumber) stage->desc->natts;
	return is_forward_window(stage) ? window_ties((const Window *) stage) :
									  InvalidAttrNumber;
}

/* That column of a stage that has one, if it has this partition and order. */
static AttrNumber
ties_in_order(const Stage *stage, const List *key, const List *order)
{
	const Window *window = (const Window *) stage;
	List *clauses = stage->rule == STAGE_TOP_ROWS ?
						top_clauses(stage) :
						list_truncate(list_copy(window->sort_clauses), window->nclauses);

	if (list_difference_int(key, stage->source_key) != NIL ||
		list_difference_int(stage->source_key, key) != NIL || !equal(order, clauses))
		return InvalidAttrNumber;
	return own_ties(stage);
}

/* The same of totals, which have what carry_ties() gave their source. */
static AttrNumber
ties_of_totals(const Stage *stage, const List *key, List *order)
{
	DeltaOp *source = linitial(stage->sources);
	AttrNumber ties;
	ListCell *cell;

	foreach(cell, list_concat(clause_columns(order), key))
		if (lfirst_int(cell) > stage->passed)
			return InvalidAttrNumber;
	ties = inherit_ties(&source, key, order);
	return source == linitial(stage->sources) ? ties : InvalidAttrNumber;
}

/* The column of a map's input that one of its own passes on; or zero. */
static int
column_below(const DeltaOp *map, int attno)
{
	Var *column = list_nth(map->columns, attno - 1);

	return IsA(column, Var) ? column->varattno : InvalidAttrNumber;
}

/* The column of a map that has these ties of its input.  If need be, it is replaced. */
static AttrNumber
pass_ties(DeltaOp **map, DeltaOp *input, AttrNumber ties)
{
	if (ties == InvalidAttrNumber)
		return InvalidAttrNumber;
	for (int attno = 1; attno <= (*map)->desc->natts; attno++)
		if (column_below(*map, attno) == ties)
			return (AttrNumber) attno;
	*map = operator_with_input(*map, 0, input);
	(*map)->columns =
		lappend(list_copy((*map)->columns), desc_var(input->desc, FIRST, ties));
	(*map)->desc = desc_of((*map)->columns);
	return (AttrNumber) (*map)->desc->natts;
}

AttrNumber
inherit_ties(DeltaOp **op, const List *key, const List *order)
{
	Stage *stage = operator_as_scan(*op) ? operator_as_scan(*op)->stage : NULL;
	List *key_below = NIL;
	List *order_below = (List *) copyObjectImpl(order);
	DeltaOp *input;
	AttrNumber ties;
	ListCell *cell;

	if (stage != NULL && own_ties(stage) != InvalidAttrNumber)
		return ties_in_order(stage, key, order);
	if (stage != NULL && stage->rule == STAGE_WINDOW_TOTALS)
		return ties_of_totals(stage, key, order_below);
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
	return pass_ties(op, input, ties);
}

AttrNumber
carry_ties(DeltaOp **op)
{
	Stage *stage = operator_as_scan(*op) ? operator_as_scan(*op)->stage : NULL;
	DeltaOp *input;
	AttrNumber ties;

	if (stage != NULL)
		return own_ties(stage);
	if (!operator_is_map(*op))
		return InvalidAttrNumber;
	input = operator_input(*op, 0);
	ties = carry_ties(&input);
	return pass_ties(op, input, ties);
}
