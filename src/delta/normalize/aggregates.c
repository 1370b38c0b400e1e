/*
 * aggregates.c
 *		Decorrelating a subquery that aggregates.
 *
 *		(SELECT f(sum(x)) FROM t WHERE t.k = o.k)
 *	=	(SELECT f(s) FROM (SELECT k, sum(x) AS s FROM t GROUP BY k) a WHERE a.k = o.k)
 *
 * A change of t then folds into one row, where it had the subquery run twice.
 *
 * Without GROUP BY, the subquery has a row even for no input, and the answers have none.
 * Unless NULL does as well, the lookup is padded by a left join, and its counts with
 * zero.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "delta/normalize/correlation.h"
#include "delta/operators/operator.h"

static bool
is_count(const Node *node)
{
	const Aggref *call = (const Aggref *) node;

	return IsA(node, Aggref) && call->agglevelsup == 0 &&
		   (call->aggfnoid == F_COUNT_ || call->aggfnoid == F_COUNT_ANY ||
			call->aggfnoid == F_REGR_COUNT);
}

/* Is the aggregate known to be NULL for no rows? */
static bool
aggregate_starts_null(const Aggref *call)
{
	HeapTuple tuple;
	Oid final;
	bool has_no_value;

	if (call->aggfnoid < FirstUnpinnedObjectId)
		return !is_count((const Node *) call) && call->aggkind != AGGKIND_HYPOTHETICAL;
	if (aggregate_is_foldable(call))
		return true;

	tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	final = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggfinalfn;
	SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &has_no_value);
	ReleaseSysCache(tuple);
	return has_no_value && (!OidIsValid(final) || func_strict(final));
}

/* Is an expression of the select list sure to be NULL for no rows? */
static bool
starts_null(Node *expr)
{
	List *arguments = NIL;
	ListCell *cell;

	if (IsA(expr, Aggref))
		return ((Aggref *) expr)->agglevelsup == 0 &&
			   aggregate_starts_null((Aggref *) expr);
	if (IsA(expr, RelabelType))
		arguments = list_make1(((RelabelType *) expr)->arg);
	else if (is_float_statistic(expr) ||
			 (IsA(expr, FuncExpr) && func_strict(((FuncExpr *) expr)->funcid)))
		arguments = ((FuncExpr *) expr)->args;
	else if (IsA(expr, OpExpr) && op_strict(((OpExpr *) expr)->opno))
		arguments = ((OpExpr *) expr)->args;
	foreach(cell, arguments)
		if (starts_null(lfirst(cell)))
			return true;
	return false;
}

/* SELECT * FROM (one row) LEFT JOIN the lookup; NULL if the padding is not known. */
static Query *
pad_lookup(Query *lookup, const Query *answers)
{
	Select *select = select_statement(NULL);
	Rows found = select_subquery(select, lookup, false);
	Rows rows = select_join(select, JOIN_LEFT, select_one_row(select), found, NIL);
	ListCell *column;
	ListCell *cell;

	IncrementVarSublevelsUp((Node *) lookup, 1, 1);
	forboth(column, rows.columns, cell, answers->targetList)
	{
		Node *term = (Node *) lfirst_node(TargetEntry, cell)->expr;

		if (is_count(term))
			lfirst(column) = make_coalesce(lfirst(column), make_int8(0));
		else if (IsA(term, Aggref) && !starts_null(term))
			return NULL;
	}
	return select_finish(select, rows);
}

/* Has it exactly one row, or none by HAVING, whatever its later clauses say? */
static bool
has_single_row(const Query *query)
{
	return query->groupClause == NIL && query->limitOffset == NULL &&
		   !query->hasWindowFuncs &&
		   (query->limitCount == NULL || constant_limit(query->limitCount) > 0);
}

/*
 * If a scalar subquery is COALESCE(its value when it has rows, a constant), return that
 * constant, and leave only the value in the select list.  Else NULL.
 */
static Node *
take_default(List *target_list)
{
	TargetEntry *entry = linitial(target_list);
	CoalesceExpr *choice = (CoalesceExpr *) entry->expr;

	if (is_count((Node *) entry->expr))
		return make_int8(0);
	if (!IsA(choice, CoalesceExpr) || list_length(choice->args) != 2 ||
		!starts_null(linitial(choice->args)) || !IsA(lsecond(choice->args), Const))
		return NULL;
	entry->expr = linitial(choice->args);
	return lsecond(choice->args);
}

/* The subquery's rows, grouped by the keys and then by its own GROUP BY. */
static Query *
grouped_rows(Query *query, const Correlation *correlation, List *target_list)
{
	Query *answers = uncorrelated_rows(query, correlation);
	ListCell *cell;

	answers->hasAggs = query->hasAggs;
	answers->groupClause = add_key_clauses(answers, correlation->keys);
	foreach(cell, query->groupClause)
	{
		Node *key = get_sortgroupclause_expr(lfirst(cell), target_list);

		if (!tlist_member((Expr *) key, answers->targetList))
			answers->groupClause =
				lappend(answers->groupClause, add_clause(answers, key, lfirst(cell)));
	}
	return answers;
}

/* Give the lookup all that the subquery does after grouping.  Both lists are bound. */
static void
finish_lookup(Query *lookup, const Query *query, List *target_list, Node *having)
{
	List *columns = get_tlist_exprs(lookup->targetList, false);

	lookup->targetList = (List *) expr_substitute((Node *) target_list, columns, NIL);
	lookup->jointree->quals =
		make_and_qual(lookup->jointree->quals, expr_substitute(having, columns, NIL));
	lookup->hasSubLinks = query->hasSubLinks;
	if (has_single_row(query))
		return;
	lookup->hasWindowFuncs = query->hasWindowFuncs;
	lookup->windowClause = query->windowClause;
	lookup->hasDistinctOn = query->hasDistinctOn;
	lookup->distinctClause = query->distinctClause;
	lookup->sortClause = query->sortClause;
	lookup->limitOffset = query->limitOffset;
	lookup->limitCount = query->limitCount;
	lookup->limitOption = query->limitOption;
}

static bool
calls_grouping(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, calls_grouping, context, 0);
	return IsA(node, GroupingFunc) ||
		   expression_tree_walker(node, calls_grouping, context);
}

static Node *
decorrelate(Query *query, const Site *site)
{
	bool is_scalar = site->sublink != NULL &&
					 site->sublink->subLinkType == EXPR_SUBLINK && has_single_row(query);
	Correlation correlation;
	List *target_list;
	Node *having;
	Node *otherwise = NULL;
	bool is_padded;
	Query *answers;
	Query *lookup;

	if (!(query->hasAggs || query->groupClause) || query->groupingSets ||
		query->hasTargetSRFs || !split_correlation(query, &correlation) ||
		calls_grouping((Node *) query, NULL))
		return NULL;

	target_list =
		(List *) compat_group_definition(query, (Node *) copyObject(query->targetList));
	if (is_scalar && query->havingQual == NULL)
		otherwise = take_default(target_list);
	is_padded = query->groupClause == NIL && otherwise == NULL &&
				!(is_scalar &&
				  starts_null((Node *) linitial_node(TargetEntry, target_list)->expr));

	answers = grouped_rows(query, &correlation, target_list);
	target_list = (List *) bind_to_answers((Node *) target_list, answers);
	having = bind_to_answers(compat_group_definition(query, query->havingQual), answers);
	if (!expr_is_closed((Node *) answers, 0) ||
		!limit_to_demand(answers, &correlation, site))
		return NULL;
	lookup = make_lookup(answers, &correlation);
	if (is_padded && (lookup = pad_lookup(lookup, answers)) == NULL)
		return NULL;

	finish_lookup(lookup, query, target_list, having);
	*query = *lookup;
	return otherwise ? make_coalesce((Node *) site->sublink, otherwise) : NULL;
}

void
decorrelate_aggregates(Query *level)
{
	rewrite_subqueries(level, decorrelate, NULL);
}
