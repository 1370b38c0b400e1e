/*
 * top_rows.c
 *		Decorrelating a subquery with ORDER BY and LIMIT.
 *
 *		(SELECT x FROM t WHERE t.k = o.k ORDER BY y LIMIT n)
 *	=	(SELECT x FROM (SELECT k, x, row_number() OVER (PARTITION BY k ORDER BY y) AS r
 *						FROM t) a WHERE a.k = o.k AND r <= n)
 *
 * or DISTINCT ON for one row.  Either ignores a change that is not among the leading rows
 * of its key: see operators/prefix.c.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "delta/normalize/correlation.h"

/* The rows of each key that a subquery returns: after "skipped", up to "last". */
typedef struct Cut
{
	int32 skipped;
	int32 last;
	bool with_ties;
} Cut;

static bool
find_cut(const Query *query, Cut *cut)
{
	int64 count = constant_limit(query->limitCount);
	int64 offset = query->limitOffset ? constant_limit(query->limitOffset) : 0;

	if (count <= 0 || offset < 0 || count > PG_INT32_MAX - offset)
		return false;
	*cut = (Cut){(int32) offset, (int32) (offset + count),
				 query->limitOption == LIMIT_OPTION_WITH_TIES};
	return !cut->with_ties || offset == 0;
}

/* The subquery's ORDER BY, as clauses of the answers. */
static List *
add_order(Query *answers, const Query *query)
{
	List *order = NIL;
	ListCell *cell;

	foreach(cell, query->sortClause)
		order = lappend(
			order,
			add_clause(answers, get_sortgroupclause_expr(lfirst(cell), query->targetList),
					   lfirst(cell)));
	return order;
}

/* Number the rows of each key, in a last column.  Returns that, bound. */
static Node *
add_rank(Query *answers, List *keys, List *order, bool with_ties)
{
	WindowClause *window = makeNode(WindowClause);
	WindowFunc *call = makeNode(WindowFunc);

	window->partitionClause = keys;
	window->orderClause = order;
	window->frameOptions = FRAMEOPTION_DEFAULTS;
	window->winref = call->winref = 1;
	call->winfnoid = with_ties ? F_RANK_ : F_ROW_NUMBER;
	call->wintype = INT8OID;
	call->location = -1;
	answers->hasWindowFuncs = true;
	answers->windowClause = list_make1(window);
	answers->targetList = add_to_flat_tlist(answers->targetList, list_make1(call));
	return (Node *) makeVarFromTargetEntry(FIRST, llast(answers->targetList));
}

static Node *
compare_rank(Node *rank, int16 strategy, int32 bound)
{
	Expr *comparison = make_opclause(
		get_opfamily_member(INTEGER_BTREE_FAM_OID, INT8OID, INT4OID, strategy), BOOLOID,
		false, (Expr *) copyObject(rank), (Expr *) make_int4(bound), InvalidOid,
		InvalidOid);

	set_opfuncid((OpExpr *) comparison);
	return (Node *) comparison;
}

/* Have the answers pick their rows.  Returns a bound condition that is left, or NULL. */
static Node *
apply_cut(Query *answers, List *keys, List *order, const Cut *cut)
{
	Node *rank;

	if (cut->last == 1 && !cut->with_ties)
	{
		answers->hasDistinctOn = true;
		answers->distinctClause = keys;
		answers->sortClause = list_concat_copy(copyObject(keys), order);
		return NULL;
	}
	rank = add_rank(answers, keys, order, cut->with_ties);
	return make_and_qual(compare_rank(rank, BTLessEqualStrategyNumber, cut->last),
						 cut->skipped > 0 ?
							 compare_rank(rank, BTGreaterStrategyNumber, cut->skipped) :
							 NULL);
}

static Node *
decorrelate(Query *query, const Site *site)
{
	Correlation correlation;
	Cut cut;
	Query *answers;
	Query *lookup;
	List *keys;
	List *order;
	List *target_list;
	Node *condition;

	if (query->sortClause == NIL || is_grouped(query) || query->hasWindowFuncs ||
		query->hasTargetSRFs || query->distinctClause || !find_cut(query, &cut) ||
		!split_correlation(query, &correlation))
		return NULL;

	answers = uncorrelated_rows(query, &correlation);
	keys = add_key_clauses(answers, correlation.keys);
	order = add_order(answers, query);
	target_list = (List *) bind_to_answers((Node *) query->targetList, answers);
	condition = apply_cut(answers, keys, order, &cut);
	if (!expr_is_closed((Node *) answers, 0) ||
		!limit_to_demand(answers, &correlation, site))
		return NULL;

	lookup = make_lookup(answers, &correlation);
	lookup->targetList = target_list;
	lookup->jointree->quals = make_and_qual(lookup->jointree->quals, condition);
	lookup->hasSubLinks = query->hasSubLinks;
	if (site->sublink != NULL && site->sublink->subLinkType == ARRAY_SUBLINK)
		lookup->sortClause = query->sortClause;
	*query = *lookup;
	return NULL;
}

void
decorrelate_top_rows(Query *level)
{
	rewrite_subqueries(level, compare_with_extreme, NULL);
	rewrite_subqueries(level, decorrelate, NULL);
}
