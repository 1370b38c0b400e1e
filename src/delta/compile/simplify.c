/*
 * simplify.c
 *		Rewriting a query into the forms that the compiler takes.
 *
 * Some rewrites are *optional*: the query can be compiled without them, at a price.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "delta/compile/compile.h"

/*
 * Like the server, apply a HAVING condition with no aggregate before grouping too.  It
 * may be all that keeps a row from an argument that fails on it.
 */
static bool
filter_before_grouping(Node *node, bool *changed)
{
	Query *query = (Query *) node;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, filter_before_grouping, changed);

	foreach(cell, query->groupingSets ? NIL : conjuncts(query->havingQual))
	{
		Node *condition = compat_group_definition(query, lfirst(cell));

		if (contain_aggs_of_level(condition, 0) || expr_is_dependent(condition) ||
			!expr_is_closed(condition, 1) || expression_returns_set(condition))
			continue;
		query->jointree->quals =
			make_and_qual(query->jointree->quals, copyObject(condition));
		*changed = true;
	}
	return query_tree_walker(query, filter_before_grouping, changed,
							 QTW_IGNORE_JOINALIASES);
}

/*
 * Rewrite the query in place, and return an obstacle or NULL.  If *optional, make the
 * optional rewrites too; it stays true only if there were any.
 */
const char *
simplify_query(Query *query, bool *optional)
{
	bool wanted = *optional;
	List *shared = NIL;
	List *parts = list_make1(query);
	const char *obstacle = inline_ctes(query, wanted ? &shared : NULL);
	ListCell *cell;

	*optional = false;
	foreach(cell, shared)
		parts = lappend(parts, ((SharedQuery *) lfirst(cell))->query);
	for (int i = 0; obstacle == NULL && i < list_length(parts); i++)
	{
		Query *part = list_nth(parts, i);

		expand_whole_rows(part);
		obstacle = make_order_explicit(part);
		if (wanted)
		{
			filter_before_grouping((Node *) part, optional);
			share_nested_tests(part, &shared);
		}
	}
	*optional |= shared != NIL;
	return obstacle;
}
