/*
 * normalize.c
 *		The order of the rewrites.
 *
 * Some rewrites are *optional*: the query can be compiled without them, at a price.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "delta/normalize/normalize.h"
#include "delta/operators/operator.h"

/* Changes one query level in place, and returns whether it did. */
typedef bool (*Rewrite)(Query *level);

typedef struct Pass
{
	Rewrite rewrite;
	bool changed;
} Pass;

static bool
visit_outer_first(Node *node, Pass *pass)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, visit_outer_first, pass);
	pass->changed |= pass->rewrite((Query *) node);
	return query_tree_walker((Query *) node, visit_outer_first, pass,
							 QTW_IGNORE_JOINALIASES);
}

/* Rewrite each level, and then those within it.  Returns whether any changed. */
static bool
rewrite_downward(Query *query, Rewrite rewrite)
{
	Pass pass = {rewrite, false};

	visit_outer_first((Node *) query, &pass);
	return pass.changed;
}

/*
 * Rewrite the query in place, and return an obstacle or NULL.  If *optional, make the
 * optional rewrites too; it stays true only if there were any.
 */
const char *
normalize_query(Query *query, bool *optional)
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
			*optional |= rewrite_downward(part, inline_clock_rows);
			*optional |= rewrite_downward(part, filter_before_grouping);
			share_nested_tests(part, &shared);
		}
	}
	*optional |= shared != NIL;
	return obstacle;
}
