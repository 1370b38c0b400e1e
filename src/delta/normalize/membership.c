/*
 * membership.c
 *		EXISTS, IN and NOT IN as lookups in the distinct keys of their subquery.
 *
 *		EXISTS (SELECT FROM t WHERE t.k = o.k),  o.k IN (SELECT k FROM t)
 *	=	EXISTS (SELECT FROM (SELECT DISTINCT k FROM t) d WHERE d.k = o.k)
 *
 * The keys are stored with their counts.  So outer rows are touched only when the first
 * row of a key comes or its last goes, and the subquery never runs for a changed outer
 * row. Where a primary key on either side gives as much, nothing is stored.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"

#include "compat.h"
#include "delta/normalize/correlation.h"

/* Do these columns, of the query "levels" up, include the primary key of some table? */
static bool
cover_primary_key(List *exprs, const Query *query, int levels)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		Bitmapset *missing = primary_key_of(lfirst(cell));
		ListCell *expr;

		if (missing == NULL)
			continue;
		foreach(expr, exprs)
		{
			Var *column = (Var *) strip_implicit_coercions(lfirst(expr));

			if (IsA(column, Var) && (int) column->varlevelsup == levels &&
				column->varno == foreach_current_index(cell) + 1 && column->varattno > 0)
				missing = bms_del_member(missing, column->varattno);
		}
		if (bms_is_empty(missing))
			return true;
	}
	return false;
}

/* Is a change of the subquery, and a lookup in it, cheap as it stands? */
static bool
needs_no_state(const Query *query, const Correlation *correlation, const Site *site)
{
	RangeTblRef *item = linitial(correlation->items);
	RangeTblEntry *rte;
	List *operands = NIL;
	ListCell *cell;

	if (list_length(correlation->items) > 1 || !IsA(item, RangeTblRef) ||
		checkExprHasSubLink((Node *) correlation->local))
		return false;
	rte = rt_fetch(item->rtindex, query->rtable);
	if (rte->rtekind == RTE_SUBQUERY)
		return !rte->subquery->hasWindowFuncs && keeps_state(rte->subquery);
	foreach(cell, correlation->equalities)
		operands = lappend(operands, get_rightop(lfirst(cell)));
	return rte->rtekind != RTE_RELATION ||
		   cover_primary_key(correlation->keys, query, 0) ||
		   cover_primary_key(operands, site->outer, 1);
}

/* Has it a row if, and only if, its FROM and WHERE have one? */
static bool
keeps_some_row(const Query *query)
{
	return !is_grouped(query) && !query->hasTargetSRFs && query->limitOffset == NULL &&
		   (query->limitCount == NULL || constant_limit(query->limitCount) > 0);
}

/* EXISTS (a lookup) for EXISTS (query); or NULL.  "is_whole" if all of it runs anyway. */
static Node *
look_up_keys(Query *query, const Site *site, bool is_whole)
{
	Correlation correlation;
	Query *keys;
	Query *lookup;

	if (!keeps_some_row(query) || !split_correlation(query, &correlation) ||
		needs_no_state(query, &correlation, site))
		return NULL;
	keys = uncorrelated_rows(query, &correlation);
	keys->distinctClause = add_key_clauses(keys, correlation.keys);
	if (!expr_is_closed((Node *) keys, 0) ||
		(!is_whole && expr_risk((Node *) keys) == RISK_ANY &&
		 !limit_to_demand(keys, &correlation, site)))
		return NULL;
	lookup = make_lookup(share_state(keys, site->shared), &correlation);
	return make_sublink(EXISTS_SUBLINK, lookup);
}

/* A copy of the subquery of IN, to whose WHERE clause its test can be added; or NULL. */
static Query *
open_subquery(Query *query)
{
	Select *select = select_statement(NULL);

	if (keeps_some_row(query) && query->limitCount == NULL && !query->hasWindowFuncs &&
		!query->distinctClause && !query->setOperations && !query->cteList &&
		shared_query_of(query) == NULL)
		return copyObject(query);
	if (!expr_is_closed((Node *) query, 0))
		return NULL;
	return select_finish(select, select_subquery(select, copyObject(query), false));
}

/* Does the test mean the same from within a subquery, and cost little to repeat? */
static bool
test_can_move(const Site *site)
{
	Node *test = site->sublink->testexpr;
	ListCell *cell;

	if (expr_is_heavy(test) || contain_windowfuncs(test) ||
		contain_aggs_of_level(test, 0) || expression_returns_set(test))
		return false;

	/* There a grouping expression would not be recognized. */
	foreach(cell, site->is_output ? group_keys(site->outer) : NIL)
		if (!IsA(lfirst(cell), Var))
			return false;
	return true;
}

/* EXISTS (SELECT FROM rows WHERE quals), with "rows" as the first entry. */
static Node *
exists_in(Query *rows, List *quals)
{
	Select *select = select_statement(NULL);
	Rows from = select_subquery(select, copyObject(rows), false);

	from.columns = NIL;
	return make_sublink(EXISTS_SUBLINK,
						select_finish(select, select_filter(from, copyObject(quals))));
}

/* Is the left (0) or right (1) operand of any of these equalities NULL? */
static Node *
any_is_null(List *equalities, int side)
{
	List *tests = NIL;
	ListCell *cell;

	foreach(cell, equalities)
		tests = lappend(tests, make_null_test(copyObject((Node *) list_nth(
												  lfirst_node(OpExpr, cell)->args, side)),
											  IS_NULL));
	return list_length(tests) > 1 ? (Node *) make_orclause(tests) : linitial(tests);
}

/* "gate AND sublink", for a condition on the outer row as a subquery sees it. */
static Node *
only_if(Node *gate, Node *sublink)
{
	gate = copyObject(gate);
	IncrementVarSublevelsUp(gate, -1, 1);
	return (Node *) make_andclause(list_make2(gate, sublink));
}

/*
 * With no equal row, IN is NULL if some row differs in no column.  Each case of that gets
 * a subquery of its own, whose conditions say which outer rows a change touches, and can
 * use an index on the first column.  The rows that have NULLs are stored apart.
 */
static List *
unknown_cases(Query *keys, List *equalities, List **shared)
{
	List *first = list_make1(linitial(equalities));
	List *rest = list_copy_tail(equalities, 1);
	Select *select = select_statement(NULL);
	Query *partial;
	Node *agree;

	if (rest == NIL)
		return list_make2(exists_in(keys, list_make1(any_is_null(first, 0))),
						  only_if(any_is_null(first, 1), exists_in(keys, NIL)));

	partial = select_finish(
		select, select_filter(select_subquery(select, copyObject(keys), false),
							  list_make1(any_is_null(equalities, 0))));
	partial->distinctClause =
		add_key_clauses(partial, get_tlist_exprs(partial->targetList, false));
	partial = share_state(partial, shared);
	agree = make_boolean_test((Node *) make_ands_explicit(rest), IS_NOT_FALSE);
	return list_make4(exists_in(partial, list_make2(linitial(first), agree)),
					  exists_in(partial, list_make2(any_is_null(first, 0), agree)),
					  only_if(any_is_null(rest, 1),
							  exists_in(keys, list_make3(linitial(first),
														 any_is_null(rest, 1), agree))),
					  only_if(any_is_null(first, 1),
							  exists_in(keys, list_make2(any_is_null(first, 1), agree))));
}

/* IN with all three truth values, given as a query with its test in WHERE; or NULL. */
static Node *
spell_out_in(Query *query, int width, const Site *site)
{
	Correlation correlation;
	Query *keys;
	List *equalities;

	if (!split_correlation(query, &correlation) ||
		list_length(correlation.equalities) != width ||
		(width == 1 && needs_no_state(query, &correlation, site)))
		return NULL;
	keys = uncorrelated_rows(query, &(Correlation){correlation.items, correlation.local});
	keys->distinctClause = add_key_clauses(keys, correlation.keys);
	keys = share_state(keys, site->shared);
	equalities = conjuncts(make_lookup(keys, &correlation)->jointree->quals);
	return make_case(
		exists_in(keys, equalities), makeBoolConst(true, false),
		make_case((Node *) make_orclause(unknown_cases(keys, equalities, site->shared)),
				  makeBoolConst(false, true), makeBoolConst(false, false)));
}

static Node *
rewrite_in(Query *original, const Site *site)
{
	bool is_negated = site->sublink->subLinkType == ALL_SUBLINK;
	bool is_closed = expr_is_closed((Node *) original, 0);
	Query *query = test_can_move(site) ? open_subquery(original) : NULL;
	Node *test;
	Node *result;

	if (query == NULL)
		return NULL;
	test = sublink_test(site->sublink, query->targetList);
	if (is_negated)
		test = negate_clause(test);
	query->jointree->quals = make_and_qual(query->jointree->quals, test);
	if (site->truth_only && !is_negated)
		return look_up_keys(query, site, is_closed);

	result = is_closed ? spell_out_in(query, list_length(conjuncts(test)), site) : NULL;
	return result && is_negated ? (Node *) make_notclause((Expr *) result) : result;
}

static Node *
rewrite_test(Query *query, const Site *site)
{
	if (site->sublink == NULL)
		return NULL;
	if (site->sublink->subLinkType == EXISTS_SUBLINK)
		return look_up_keys(query, site, false);
	if (site->sublink->subLinkType == ANY_SUBLINK ||
		site->sublink->subLinkType == ALL_SUBLINK)
		return rewrite_in(query, site);
	return NULL;
}

/* The stored keys are taken out of the query, so rewrite inner levels first. */
void
count_members(Query *level, List **shared)
{
	rewrite_subqueries(level, rewrite_test, shared);
}
