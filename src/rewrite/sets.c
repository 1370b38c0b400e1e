/*
 * sets.c
 *		Keeping the meaning of grouping sets in a rewritten level.
 *
 * A key is null in the sets that leave it out, and the planner finds the uses of a key by
 * comparing expressions.  So no two expressions may have become the same.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "rewrite/match.h"

typedef struct KeyUses
{
	List *keys;
	int *counts; /* of the uses of each, from 0 */
	int rtindex; /* of the entry that is to stand for the keys; or 0 */
} KeyUses;

static Node *
visit_keys(Node *node, KeyUses *uses)
{
	ListCell *cell;

	if (node == NULL || IsA(node, Aggref) || IsA(node, GroupingFunc))
		return node;
	foreach(cell, uses->keys)
		if (equal(node, lfirst(cell)))
		{
			uses->counts[foreach_current_index(cell)]++;
			return uses->rtindex == 0 ?
					   node :
					   compat_mark_nullable(
						   (Node *) makeVar(
							   uses->rtindex,
							   (AttrNumber) (foreach_current_index(cell) + 1),
							   exprType(node), exprTypmod(node), exprCollation(node), 0),
						   uses->rtindex);
		}
	return expression_tree_mutator(node, visit_keys, uses);
}

static KeyUses
begin_counting(Query *level)
{
	List *keys = group_keys(level);

	return (KeyUses){keys, palloc0((list_length(keys) + 1) * sizeof(int))};
}

bool
carry_grouping_sets(const Match *match, Query *level)
{
	KeyUses before = begin_counting(match->level);
	KeyUses after = begin_counting(level);

	if (match->query->has_sublinks)
		return mismatch(match, HURDLE_COLUMNS,
						"the query has both grouping sets and a subquery");
	visit_keys((Node *) list_make2(match->level->targetList, match->level->havingQual),
			   &before);
	after.rtindex = compat_add_group_entry(level, after.keys);
	level->targetList = (List *) visit_keys((Node *) level->targetList, &after);
	level->havingQual = visit_keys(level->havingQual, &after);
	return memcmp(before.counts, after.counts, list_length(before.keys) * sizeof(int)) ==
			   0 ||
		   mismatch(match, HURDLE_COLUMNS,
					"the view does not tell the keys of the query's grouping sets apart");
}
