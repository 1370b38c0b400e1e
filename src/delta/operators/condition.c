/*
 * condition.c
 *		Evaluating only the rows that meet a reader's conditions.
 *
 * A condition moves down from the view's column for as long as that is passed on as it
 * is, and comes to rest in scans.  They then behave, in both versions and in their
 * deltas, as if their tables had no other rows.  Each operator on the way yields exactly
 * those of its rows that meet the condition, so it moves only if it can go all the way.
 *
 * It enters a stage by the stage's key, which leaves the other groups as they are stored.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "delta/operators/operator.h"

struct RowTest
{
	ExprState *qual;
	ExprContext *context;
};

Var *
condition_column(Node *condition)
{
	return expr_as_column(linitial(condition_arguments(condition)));
}

/* A copy, on another column of the same type. */
Node *
condition_on(Node *condition, int attno)
{
	Node *copy = copyObject(condition);
	Var *column = condition_column(copy);

	column->varattno = column->varattnosyn = (AttrNumber) attno;
	return copy;
}

/* The conditions on these columns of a query, with parameters for their values. */
List *
conditions_emit(const List *conditions, const Select *select, List *columns)
{
	List *quals = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Node *qual = expr_substitute(lfirst(cell), columns, NIL);
		List *arguments = condition_arguments(qual);

		if (list_length(arguments) == 2)
			lsecond(arguments) = select_value(select, lsecond_node(Const, arguments));
		quals = lappend(quals, qual);
	}
	return quals;
}

RowTest *
row_test_create(List *conditions)
{
	RowTest *test;

	if (conditions == NIL)
		return NULL;
	test = palloc(sizeof(RowTest));
	test->qual = ExecInitQual(conditions, NULL);
	test->context = CreateStandaloneExprContext();
	return test;
}

bool
row_test_passes(RowTest *test, TupleTableSlot *row)
{
	if (test == NULL)
		return true;
	test->context->ecxt_scantuple = row;
	return ExecQualAndReset(test->qual, test->context);
}

/* ---- Moving a condition down ---- */

/* A scan, and its column on which the condition comes to rest. */
typedef struct Place
{
	DeltaOp *scan;
	int attno;
} Place;

static List *find_places(DeltaOp *op, int attno, const Var *column);

static List *
places_in_scan(TableScan *scan, int attno, const Var *column)
{
	Stage *stage = scan->stage;
	Place *place = palloc(sizeof(Place));
	List *places = list_make1(place);

	*place = (Place){&scan->op, attno};
	if (stage != NULL && stage->readers == 1 && list_member_int(stage->source_key, attno))
		places =
			list_concat(places, find_places(linitial(stage->sources), attno, column));
	return places;
}

/* Rows of the other side that fail the condition can match none that is left. */
static List *
places_in_join(DeltaOp *op, const Var *passed, const Var *column)
{
	int side = passed->varno - 1;
	AttrNumber partner = join_partner(op, passed);
	List *places = NIL;

	if (operator_is_join(op, JOIN_INNER) ||
		(operator_is_join(op, JOIN_LEFT) && side == 0))
		places = find_places(operator_input(op, side), passed->varattno, column);
	if (places == NIL || partner == InvalidAttrNumber)
		return places;
	return list_concat(places,
					   find_places(operator_input(op, 1 - side), partner, column));
}

/* NIL if the condition cannot be made to hold in all the operator's rows. */
static List *
find_places(DeltaOp *op, int attno, const Var *column)
{
	Form_pg_attribute own = TupleDescAttr(op->desc, attno - 1);
	Var *passed = list_nth(op->columns, attno - 1);
	List *places = NIL;
	ListCell *cell;

	check_stack_depth();
	if (op->readers > 1 || own->atttypid != column->vartype ||
		own->attcollation != column->varcollid || !IsA(passed, Var))
		return NIL;
	if (operator_as_scan(op) != NULL)
		return places_in_scan(operator_as_scan(op), attno, column);
	if (operator_is_map(op) || operator_is_lateral(op))
		return passed->varno == FIRST ?
				   find_places(operator_input(op, 0), passed->varattno, column) :
				   NIL;
	if (!operator_is_union(op))
		return places_in_join(op, passed, column);

	foreach(cell, op->inputs)
	{
		List *in_arm = find_places(lfirst(cell), attno, column);

		if (in_arm == NIL)
			return NIL;
		places = list_concat(places, in_arm);
	}
	return places;
}

/* Let the operator leave out rows that fail the condition.  Call before any derives. */
void
operator_impose(Evaluation *eval, DeltaOp *op, Node *condition)
{
	Var *column = condition_column(condition);
	ListCell *cell;

	foreach(cell, find_places(op, column->varattno, column))
	{
		Place *place = lfirst(cell);
		Findings *findings = findings_of(eval, place->scan);

		findings->conditions =
			lappend(findings->conditions, condition_on(condition, place->attno));
	}
}
