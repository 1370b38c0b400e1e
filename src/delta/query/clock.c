/*
 * clock.c
 *		The current time in expressions.
 *
 * Time is an input like any other.  Its new value is the refreshing transaction's
 * now(), which expressions read by themselves; its old value is a parameter.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "delta/query/query.h"

bool
is_clock(Node *node)
{
	if (IsA(node, FuncExpr))
		return ((FuncExpr *) node)->funcid == F_NOW ||
			   ((FuncExpr *) node)->funcid == F_TRANSACTION_TIMESTAMP;
	return IsA(node, SQLValueFunction) &&
		   (exprType(node) == DATEOID || exprType(node) == TIMESTAMPOID ||
			exprType(node) == TIMESTAMPTZOID);
}

static bool
find_clock(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_clock, context, 0);
	return is_clock(node) || expression_tree_walker(node, find_clock, context);
}

bool
expr_reads_clock(Node *expr)
{
	return find_clock(expr, NULL);
}

/* The old clock, in the type and precision of this reading of the new one. */
static Node *
old_reading(Node *clock)
{
	Node *value = make_parameter(OLD_CLOCK_PARAM, TIMESTAMPTZOID);

	if (exprType(clock) == DATEOID)
		return make_call(F_DATE_TIMESTAMPTZ, list_make1(value));
	if (exprType(clock) == TIMESTAMPOID)
		value = make_call(F_TIMESTAMP_TIMESTAMPTZ, list_make1(value));
	if (exprTypmod(clock) < 0)
		return value;
	return make_call(exprType(clock) == TIMESTAMPOID ? F_TIMESTAMP_TIMESTAMP_INT4 :
													   F_TIMESTAMPTZ_TIMESTAMPTZ_INT4,
					 list_make2(value, make_int4(exprTypmod(clock))));
}

static Node *
rewind_clock(Node *node, void *context)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, rewind_clock, context, 0);
	if (is_clock(node))
		return old_reading(node);
	return expression_tree_mutator(node, rewind_clock, context);
}

/* A copy of the expression as it was at the previous refresh. */
Node *
expr_rewind_clock(Node *expr)
{
	return rewind_clock(expr, NULL);
}
