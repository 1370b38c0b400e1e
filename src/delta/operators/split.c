/*
 * split.c
 *		Splitting a lookup that no index serves into several that indexes do.
 *
 *		a = x OR b = y				a = x;  b = y
 *		x = ANY (ARRAY[a, b])		x = a;  x = b
 *		a IS NOT DISTINCT FROM x	a = x;  a IS NULL, x IS NULL
 *		coalesce(a, b) = x			a = x;  b = x, a IS NULL
 *
 * CASE, greatest(), least() and nullif() go like coalesce().  All of them are "choices":
 * their value is that of one of their arms.  A condition on a choice stays in each list,
 * "settled" so that it is not split again, since the arm may not be the one chosen.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "delta/operators/search.h"
#include "delta/query/monotone.h"

/* A value that a choice can have, and what is true of the rows in which it has. */
typedef struct Arm
{
	Node *value;
	List *guards;
} Arm;

typedef struct Replacement
{
	Node *choice;
	Node *value;
} Replacement;

static bool
is_choice(Node *expr)
{
	return IsA(expr, CoalesceExpr) || IsA(expr, CaseExpr) || IsA(expr, MinMaxExpr) ||
		   IsA(expr, NullIfExpr);
}

static Node *
replace_choice(Node *node, Replacement *replacement)
{
	if (equal(node, replacement->choice))
		return replacement->value;
	return expression_tree_mutator(node, replace_choice, replacement);
}

static bool
find_first_choice(Node *node, Node **found)
{
	if (node == NULL || IsA(node, SubLink))
		return false;
	*found = is_choice(node) ? node : NULL;
	return *found != NULL || expression_tree_walker(node, find_first_choice, found);
}

/* The choice among the input's columns that the expression is, or is monotone in. */
static Node *
choice_in(Node *expr, int varno)
{
	Node *choice = NULL;
	Node *stand_in;

	if (!find_first_choice(expr, &choice) || expr_is_dependent(expr) ||
		!bms_equal(expr_varnos(choice), bms_make_singleton(varno)))
		return NULL;
	stand_in = (Node *) makeVar(varno, 1, exprType(choice), -1, exprCollation(choice), 0);
	expr = replace_choice(expr, &(Replacement){choice, stand_in});
	return expr_as_column(expr) != NULL || monotone_column(expr, varno) != NULL ? choice :
																				  NULL;
}

/* May it be computed for a row in which the query does not? */
static bool
is_harmless(Node *expr, int varno)
{
	return !contain_var_clause(expr) || !contain_leaked_vars(expr) ||
		   choice_in(expr, varno) != NULL || monotone_column(expr, varno) != NULL;
}

static List *
add_arm(List *arms, void *value, List *guards)
{
	Arm *arm = palloc(sizeof(Arm));

	*arm = (Arm){value, list_copy(guards)};
	return lappend(arms, arm);
}

static List *
case_arms(CaseExpr *choice)
{
	List *arms = NIL;
	ListCell *cell;

	foreach(cell, choice->args)
	{
		CaseWhen *when = lfirst(cell);
		Node *test = (Node *) when->expr;
		bool guards = choice->arg == NULL &&
					  (foreach_current_index(cell) == 0 || !contain_leaked_vars(test));

		arms = add_arm(arms, when->result, guards ? make_ands_implicit(when->expr) : NIL);
	}
	return add_arm(arms, choice->defresult, NIL);
}

/* NIL if some arm could fail where it is not chosen. */
static List *
arms_of(Node *choice, int varno)
{
	List *arms = NIL;
	List *guards = NIL;
	ListCell *cell;

	if (IsA(choice, NullIfExpr))
		return add_arm(add_arm(NIL, linitial(((NullIfExpr *) choice)->args), NIL),
					   make_null_like(choice), NIL);
	if (IsA(choice, CaseExpr))
		arms = case_arms((CaseExpr *) choice);
	foreach(cell, IsA(choice, MinMaxExpr) ? ((MinMaxExpr *) choice)->args : NIL)
		arms = add_arm(arms, lfirst(cell), NIL);
	foreach(cell, IsA(choice, CoalesceExpr) ? ((CoalesceExpr *) choice)->args : NIL)
	{
		arms = add_arm(arms, lfirst(cell), guards);
		guards = lappend(guards, make_null_test(lfirst(cell), IS_NULL));
	}
	foreach(cell, arms)
		if (!is_harmless(((Arm *) lfirst(cell))->value, varno))
			return NIL;
	return arms;
}

/* The choice that a search by this condition would be for; or NULL. */
static Node *
sought_choice(Node *condition, int varno)
{
	Node *choice = NULL;
	ListCell *cell;

	if (!find_first_choice(condition, &choice))
		return NULL;
	foreach(cell, condition_searches(condition, varno))
		if ((choice = choice_in(((Search *) lfirst(cell))->key, varno)) != NULL)
			return choice;
	return NULL;
}

/* An AND of one, which the planner sees through. */
static Node *
settled(Node *condition)
{
	return (Node *) make_andclause(list_make1(condition));
}

/* The conditions, for the rows in which the choice has the arm's value. */
static List *
conditions_for_arm(List *conditions, Node *choice, const Arm *arm, int varno)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Node *condition = lfirst(cell);

		if (equal(sought_choice(condition, varno), choice))
		{
			result = lappend(result, settled(condition));
			condition = replace_choice(condition, &(Replacement){choice, arm->value});
		}
		result = lappend(result, condition);
	}
	return list_concat(result, arm->guards);
}

static List *
split_choice(List *conditions, Node *condition, int varno)
{
	Node *choice = sought_choice(condition, varno);
	List *arms = choice ? arms_of(choice, varno) : NIL;
	List *ways = NIL;
	ListCell *cell;

	/* It is NULL only when it has come to its last arm. */
	if (arms != NIL && IsA(choice, CoalesceExpr) && IsA(condition, NullTest) &&
		(Node *) ((NullTest *) condition)->arg == choice)
		arms = list_make1(llast(arms));
	foreach(cell, arms)
		ways = lappend(ways, conditions_for_arm(conditions, choice, lfirst(cell), varno));
	return ways;
}

static Node *
make_comparison(Oid opno, Oid collation, Node *left, Node *right)
{
	Expr *test = make_opclause(opno, BOOLOID, false, (Expr *) left, (Expr *) right,
							   InvalidOid, collation);

	set_opfuncid((OpExpr *) test);
	return (Node *) test;
}

static List *
arms_of_not_distinct(DistinctExpr *test)
{
	Node *left = linitial(test->args);
	Node *right = lsecond(test->args);

	return list_make2(make_comparison(test->opno, test->inputcollid, left, right),
					  make_andclause(list_make2(make_null_test(left, IS_NULL),
												make_null_test(right, IS_NULL))));
}

/* If the condition is an OR, in any spelling, its arms. */
static List *
disjuncts(Node *condition)
{
	ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) condition;
	List *arms = NIL;
	ListCell *cell;

	if (is_notclause(condition) && IsA(get_notclausearg(condition), DistinctExpr))
		return arms_of_not_distinct((DistinctExpr *) get_notclausearg(condition));
	foreach(cell, is_orclause(condition) ? ((BoolExpr *) condition)->args : NIL)
		arms = list_concat(arms, is_orclause(lfirst(cell)) ? disjuncts(lfirst(cell)) :
															 list_make1(lfirst(cell)));
	if (IsA(condition, ScalarArrayOpExpr) && any->useOr &&
		IsA(lsecond(any->args), ArrayExpr) &&
		!lsecond_node(ArrayExpr, any->args)->multidims)
		foreach(cell, lsecond_node(ArrayExpr, any->args)->elements)
			arms = lappend(arms, make_comparison(any->opno, any->inputcollid,
												 linitial(any->args), lfirst(cell)));
	return arms;
}

/* An arm that does not read the input is for the known rows that meet it, if any do. */
static bool
is_worth_a_lookup(List *arm, int varno)
{
	ListCell *cell;

	foreach(cell, arm)
		if (!bms_is_member(varno, expr_varnos(lfirst(cell))) ||
			condition_searches(lfirst(cell), varno) != NIL ||
			disjuncts(lfirst(cell)) != NIL)
			return true;
	return false;
}

static List *
split_or(List *conditions, Node *condition, int varno)
{
	List *arms = disjuncts(condition);
	List *others;
	List *ways = NIL;
	ListCell *cell;

	if (arms == NIL || bms_num_members(expr_varnos(condition)) < 2)
		return NIL;
	others = list_delete_ptr(list_copy(conditions), condition);
	foreach(cell, arms)
	{
		List *arm = make_ands_implicit(lfirst(cell));

		if (!is_worth_a_lookup(arm, varno))
			return NIL;
		ways = lappend(ways, list_concat_copy(others, arm));

		/* It may guard those after it, as in "x = 0 OR a = 1 / x". */
		if (bms_num_members(expr_varnos(lfirst(cell))) < 2)
			others = lappend(others, make_boolean_test(lfirst(cell), IS_NOT_TRUE));
	}
	return ways;
}

/* Does what it asks for come from a change or the clock, or is that NULL? */
static bool
is_lookup(Node *condition)
{
	return IsA(condition, NullTest) || expr_reads_clock(condition) ||
		   bms_num_members(expr_varnos(condition)) == 2;
}

List *
conditions_split(List *conditions, int varno)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		List *ways = split_or(conditions, lfirst(cell), varno);
		Node *choice;

		if (ways == NIL && find_first_choice(lfirst(cell), &choice) &&
			is_lookup(lfirst(cell)))
			ways = split_choice(conditions, lfirst(cell), varno);
		if (ways != NIL)
			return ways;
	}
	return NIL;
}

static bool
reads_chosen(const DeltaOp *input, Node *expr, int varno)
{
	return input->chosen != NULL && bms_overlap(expr_columns(expr, varno), input->chosen);
}

bool
column_is_chosen(const DeltaOp *op, Node *column)
{
	ListCell *cell;

	foreach(cell, op->inputs)
		if (foreach_current_index(cell) < SECOND &&
			reads_chosen(lfirst(cell), column, foreach_current_index(cell) + 1))
			return true;
	return choice_in(column, FIRST) != NULL;
}

/* Add the operators at the foot of the tree that these columns come from. */
static List *
add_origins(List *origins, const DeltaOp *op, const Bitmapset *columns)
{
	if (op->inputs == NIL || operator_is_lateral(op))
		return list_append_unique_ptr(origins, unconstify(DeltaOp *, op));
	for (int varno = FIRST; varno <= Min(SECOND, list_length(op->inputs)); varno++)
	{
		Bitmapset *read = NULL;

		for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
			read = bms_join(read, expr_columns(list_nth(op->columns, i - 1), varno));
		if (read != NULL)
			origins = add_origins(origins, operator_input(op, varno - 1), read);
	}
	return origins;
}

/* The planner can combine the indexes of one table for a plain OR. */
bool
conditions_need_splitting(const DeltaOp *input, List *conditions, int varno)
{
	ListCell *cell;

	if (reads_chosen(input, (Node *) conditions, varno))
		return true;
	foreach(cell, conditions)
		if (conditions_split(list_make1(lfirst(cell)), varno) != NIL &&
			(!is_orclause(lfirst(cell)) || !condition_finds_partners(lfirst(cell)) ||
			 list_length(add_origins(NIL, input, expr_columns(lfirst(cell), varno))) > 1))
			return true;
	return false;
}
