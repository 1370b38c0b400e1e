/*
 * cte.c
 *		Replacing each reference to a WITH query by a subquery.
 *
 * With no volatile function in it, a query gives the same rows however often it is
 * run.  A recursive one becomes (WITH RECURSIVE r AS (...) SELECT * FROM r), which is
 * the only use of WITH that the compiler meets, outside the step of a recursion.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "delta/compile/compile.h"

/* Queries that each use the previous one twice double at every step. */
#define MAX_INLINED_ENTRIES 5000

typedef struct Inlining
{
	const char *name;
	Query *replacement; /* as it would stand in the FROM of the WITH's own level */
	int depth;
	int *budget;
} Inlining;

static bool
count_entries(Node *node, int *budget)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, count_entries, budget);
	*budget -= 1 + list_length(((Query *) node)->rtable);
	return query_tree_walker((Query *) node, count_entries, budget,
							 QTW_IGNORE_JOINALIASES);
}

static void
replace_reference(RangeTblEntry *rte, const Inlining *inlining)
{
	if (inlining->replacement == NULL)
	{
		rte->ctelevelsup--;
		return;
	}
	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = copyObject(inlining->replacement);
	IncrementVarSublevelsUp((Node *) rte->subquery, inlining->depth, 1);
	rte->ctename = NULL;
	rte->ctelevelsup = 0;
	rte->coltypes = rte->coltypmods = rte->colcollations = NIL;
	count_entries((Node *) rte->subquery, inlining->budget);
}

/* With no replacement, brings the references one level nearer instead. */
static bool
visit_references(Node *node, Inlining *inlining)
{
	if (node == NULL || *inlining->budget < 0)
		return false;
	if (IsA(node, Query))
	{
		inlining->depth++;
		query_tree_walker((Query *) node, visit_references, inlining,
						  QTW_EXAMINE_RTES_AFTER | QTW_IGNORE_JOINALIASES);
		inlining->depth--;
	}
	else if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup == inlining->depth &&
			strcmp(rte->ctename, inlining->name) == 0)
			replace_reference(rte, inlining);
	}
	else
		expression_tree_walker(node, visit_references, inlining);
	return false;
}

static Query *
wrap_recursive(CommonTableExpr *cte, int *budget)
{
	Query *query = make_query();
	Query *body = castNode(Query, cte->ctequery);
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	Inlining self = {cte->ctename, NULL, 1, budget};

	/* The body moves a level away from everything but its own name. */
	IncrementVarSublevelsUp((Node *) body, 1, 1);
	visit_references((Node *) body, &self);
	cte->cterefcount = 1;

	/* SEARCH and CYCLE have been rewritten into further columns. */
	rte->rtekind = RTE_CTE;
	rte->ctename = cte->ctename;
	rte->coltypes = cte->ctecoltypes;
	rte->coltypmods = cte->ctecoltypmods;
	rte->colcollations = cte->ctecolcollations;
	rte->eref = makeAlias(cte->ctename, cte->ctecolnames);

	query->hasRecursive = true;
	query->cteList = list_make1(cte);
	query->rtable = list_make1(rte);
	query->jointree = makeFromExpr(list_make1(make_reference(1)), NULL);
	query->targetList = make_target_list(entry_columns(rte, 1, NULL));
	return query;
}

/* Does it read the working table of a recursion more than this many levels up? */
static bool
reads_outer_recursion(Node *node, int *depth)
{
	bool found;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->self_reference &&
			   (int) ((RangeTblEntry *) node)->ctelevelsup > *depth;
	if (!IsA(node, Query))
		return expression_tree_walker(node, reads_outer_recursion, depth);
	(*depth)++;
	found = query_tree_walker((Query *) node, reads_outer_recursion, depth,
							  QTW_EXAMINE_RTES_BEFORE);
	(*depth)--;
	return found;
}

/* Inner levels first.  A WITH list has each query after those that it uses. */
static bool
inline_levels(Node *node, int *budget)
{
	Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, inline_levels, budget);

	query_tree_walker(query, inline_levels, budget, QTW_IGNORE_JOINALIASES);
	query->hasRecursive = false;
	for (int kept = 0; kept < list_length(query->cteList);)
	{
		CommonTableExpr *cte = list_nth(query->cteList, kept);
		Inlining inlining = {cte->ctename, (Query *) cte->ctequery, -1, budget};
		int depth = 0;

		/* Two scans of one working table would share out its rows between them. */
		if (reads_outer_recursion(cte->ctequery, &depth))
		{
			cte->ctematerialized = CTEMaterializeAlways;
			query->hasRecursive |= cte->cterecursive;
			kept++;
			continue;
		}
		query->cteList = list_delete_nth_cell(query->cteList, kept);
		if (cte->cterecursive)
			inlining.replacement = wrap_recursive(cte, budget);
		visit_references(node, &inlining);
	}
	return false;
}

const char *
inline_ctes(Query *query)
{
	int budget = MAX_INLINED_ENTRIES;

	inline_levels((Node *) query, &budget);
	return budget >= 0 ? NULL :
						 "WITH queries that expand to more than " CppAsString2(
							 MAX_INLINED_ENTRIES) " tables and subqueries";
}
