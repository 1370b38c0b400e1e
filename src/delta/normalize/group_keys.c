/*
 * group_keys.c
 *		Grouping expressions that have come to stand in a subquery.
 *
 * SQL lets a subquery use only those grouping keys that are plain columns, and the
 * compiler counts on that.  But with GROUP BY a + 1, the call f(a + 1) can become a
 * subquery.  The key is then made a column: FROM ..., LATERAL (SELECT a + 1) k GROUP BY
 * k.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "delta/normalize/inline.h"
#include "delta/normalize/normalize.h"

typedef struct Naming
{
	Node *key; /* as it looks at the present depth */
	int rtindex;
	int depth;
	bool found_in_subquery;
} Naming;

static Node *
replace_key(Node *node, Naming *naming)
{
	if (node == NULL)
		return NULL;
	if (equal(node, naming->key))
	{
		naming->found_in_subquery |= naming->depth > 0;
		return (Node *) makeVar(naming->rtindex, 1, exprType(node), exprTypmod(node),
								exprCollation(node), naming->depth);
	}
	if (IsA(node, Query))
	{
		Naming inside = {copyObject(naming->key), naming->rtindex, naming->depth + 1};

		IncrementVarSublevelsUp(inside.key, 1, 0);
		node = (Node *) query_tree_mutator((Query *) node, replace_key, &inside, 0);
		naming->found_in_subquery |= inside.found_in_subquery;
		return node;
	}
	return expression_tree_mutator(node, replace_key, naming);
}

static void
name_key(Query *query, Node *key)
{
	Naming naming = {key, list_length(query->rtable) + 1};
	List *above = (List *) replace_key(
		(Node *) list_make2(query->targetList, query->havingQual), &naming);
	Query *row = make_query();
	Rows rows;

	if (!naming.found_in_subquery)
		return;
	row->targetList = make_target_list(list_make1(copyObject(key)));
	row->hasSubLinks = checkExprHasSubLink(key);
	IncrementVarSublevelsUp((Node *) row->targetList, 1, 0);
	rows = select_subquery(&(Select){.query = query}, row, true);
	query->jointree->fromlist = lappend(query->jointree->fromlist, rows.from);
	query->targetList = linitial(above);
	query->havingQual = lsecond(above);
}

void
name_shared_group_keys(Query *query)
{
	for (int i = 0; i < list_length(query->groupClause); i++)
	{
		Node *key = list_nth(group_keys(query), i);

		if (!IsA(key, Var) && expr_terms(NIL, key, NIL) != NIL)
			name_key(query, key);
	}
}
