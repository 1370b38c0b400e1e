/*
 * from.c
 *		Compiling FROM and WHERE.
 *
 * Inner joins are flattened and rebuilt so that each new item is connected to those
 * before it, and each condition is applied as early as it can be.  That order only
 * shapes the intermediate deltas: the planner orders the joins of each query itself.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "delta/compile/compile.h"

/* An item of FROM, or a condition. */
typedef struct Piece
{
	Node *node;
	Bitmapset *relids; /* what the item is made of, or the condition reads */
	List *terms;	   /* the Vars that it reads; for an item, from outside it */
} Piece;

static Step compile_item(Query *query, Node *node, List *needs, int64 ranks);

static List *
conjuncts(Node *qual)
{
	List *result = NIL;
	ListCell *cell;

	if (!is_andclause(qual))
		return qual ? list_make1(qual) : NIL;
	foreach(cell, ((BoolExpr *) qual)->args)
		result = list_concat(result, conjuncts(lfirst(cell)));
	return result;
}

static void
flatten_inner_join(JoinExpr *join, List **items, List **quals)
{
	flatten_joins(join->larg, items, quals);
	flatten_joins(join->rarg, items, quals);
	*quals = list_concat(*quals, conjuncts(join->quals));
}

/* Add the items and conditions of a nest of inner joins to two lists. */
void
flatten_joins(Node *node, List **items, List **quals)
{
	JoinExpr *join = (JoinExpr *) node;
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, FromExpr))
	{
		foreach(cell, ((FromExpr *) node)->fromlist)
			flatten_joins(lfirst(cell), items, quals);
		*quals = list_concat(*quals, conjuncts(((FromExpr *) node)->quals));
	}
	/* A join with USING or an alias has columns of its own, so it stays whole. */
	else if (IsA(node, JoinExpr) && join->jointype == JOIN_INNER && !join->usingClause &&
			 !join->alias)
		flatten_inner_join(join, items, quals);
	else
		*items = lappend(*items, node);
}

/* The Vars that do, or do not, belong to these range table entries. */
List *
terms_among(List *terms, const Bitmapset *relids, bool inside)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, terms)
		if (bms_is_member(lfirst_node(Var, cell)->varno, relids) == inside)
			result = lappend(result, lfirst(cell));
	return result;
}

static Piece *
item_piece(Query *query, Node *node)
{
	Piece *item = palloc(sizeof(Piece));

	*item = (Piece){node, jointree_relids(node), NIL};
	for (int i = -1; (i = bms_next_member(item->relids, i)) >= 0;)
	{
		RangeTblEntry *rte = rt_fetch(i, query->rtable);

		if (rte->lateral)
			item->terms =
				expr_terms(item->terms,
						   (Node *) list_make4(rte->subquery, rte->functions,
											   rte->tablefunc, rte->values_lists),
						   NIL);
	}
	item->terms = terms_among(item->terms, item->relids, false);
	return item;
}

static Piece *
condition_piece(Node *node)
{
	Piece *condition = palloc(sizeof(Piece));

	*condition = (Piece){node, expr_varnos(node), expr_terms(NIL, node, NIL)};
	return condition;
}

RangeTblEntry *
make_unused_entry(void)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_RESULT;
	rte->eref = makeAlias("unused", NIL);
	return rte;
}

typedef struct Lifting
{
	const Bitmapset *inside;
	int depth;
} Lifting;

static bool
lift_outside_vars(Node *node, Lifting *lifting)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
	{
		Var *var = (Var *) node;

		if ((int) var->varlevelsup == lifting->depth &&
			!bms_is_member(var->varno, lifting->inside))
			var->varlevelsup++;
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, lift_outside_vars, lifting);
	lifting->depth++;
	query_tree_walker((Query *) node, lift_outside_vars, lifting, 0);
	lifting->depth--;
	return false;
}

/* Join "input" to LATERAL (SELECT needs FROM node WHERE quals). */
static Step
join_laterally(Query *query, Step input, Node *node, List *quals, List *needs, bool keep)
{
	Query *lateral = make_query();
	Lifting lifting = {jointree_relids(node), -1};
	Bitmapset *outside = bms_add_range(NULL, 1, list_length(query->rtable));
	List *exprs;
	ListCell *cell;

	needs = terms_among(needs, lifting.inside, true);
	outside = bms_del_members(outside, lifting.inside);
	exprs = (List *) compat_unmark_nullable((Node *) copyObject(list_make2(needs, quals)),
											outside);
	foreach(cell, query->rtable)
		lateral->rtable = lappend(
			lateral->rtable, bms_is_member(foreach_current_index(cell) + 1, outside) ?
								 make_unused_entry() :
								 copyObject(lfirst_node(RangeTblEntry, cell)));
	lateral->targetList = make_target_list(linitial(exprs));
	lateral->jointree =
		makeFromExpr(list_make1(copyObject(node)),
					 quals ? (Node *) make_ands_explicit(lsecond(exprs)) : NULL);
	lateral->hasSubLinks = query->hasSubLinks;
	lift_outside_vars((Node *) lateral, &lifting);
	return compile_lateral(input, lateral, needs, keep);
}

static Step
join_steps(JoinType type, Step left, Step right, List *quals, List *needs)
{
	return (Step){
		join_create(type, left.op, right.op,
					(List *) expr_bind((Node *) quals, left.provides, right.provides),
					(List *) expr_bind((Node *) needs, left.provides, right.provides)),
		needs};
}

static Step
compile_outer_join(Query *query, JoinExpr *join, List *needs)
{
	Node *left = join->jointype == JOIN_RIGHT ? join->rarg : join->larg;
	Piece *right =
		item_piece(query, join->jointype == JOIN_RIGHT ? join->larg : join->rarg);
	bool lateral = right->terms != NIL;
	List *local = NIL;
	List *quals = NIL;
	List *inputs;
	Step step;
	ListCell *cell;

	foreach(cell, conjuncts(join->quals))
	{
		if (join->jointype != JOIN_FULL &&
			bms_is_subset(expr_varnos(lfirst(cell)), right->relids) &&
			expr_is_dependent(lfirst(cell)))
			local = lappend(local, lfirst(cell));
		else
			quals = lappend(quals, lfirst(cell));
	}
	inputs = expr_terms(needs, (Node *) list_make2(quals, right->terms), NIL);
	step = compile_from(query, list_make1(left), NIL,
						terms_among(inputs, right->relids, false));

	if (lateral || expr_is_dependent((Node *) quals))
		return join_laterally(query, step, right->node, list_concat(quals, local), needs,
							  true);
	return join_steps(join->jointype == JOIN_FULL ? JOIN_FULL : JOIN_LEFT, step,
					  compile_from(query, list_make1(right->node), local,
								   terms_among(inputs, right->relids, true)),
					  quals, needs);
}

/* Its columns; dropped ones are NULL constants with empty names. */
List *
entry_columns(RangeTblEntry *rte, int varno, List **names)
{
	List *vars;

	compat_expand_entry(rte, varno, true, names, &vars);
	return vars;
}

/* What a column stands for, if the entry does not hold it as such; else NULL. */
static Node *
definition_of(RangeTblEntry *rte, const Var *var)
{
	Node *definition = NULL;

	if (var->varattno == InvalidAttrNumber)
		return (Node *) whole_row(rte, var);
	if (rte->rtekind == RTE_JOIN)
		return list_nth(rte->joinaliasvars, var->varattno - 1);
	if (rte->rtekind == RTE_RELATION)
	{
		Relation relation = table_open(rte->relid, NoLock);

		if (compat_is_virtual(
				TupleDescAttr(RelationGetDescr(relation), var->varattno - 1)))
		{
			definition = applyRelabelType(build_column_default(relation, var->varattno),
										  var->vartype, var->vartypmod, var->varcollid,
										  COERCE_IMPLICIT_CAST, -1, false);
			ChangeVarNodes(definition, 1, var->varno, 0);
		}
		table_close(relation, NoLock);
	}
	return definition;
}

static int
compare_columns(const ListCell *a, const ListCell *b)
{
	return ((Var *) lfirst(a))->varattno - ((Var *) lfirst(b))->varattno;
}

static Step
compile_entry(Query *query, RangeTblRef *reference, List *needs, int64 ranks)
{
	RangeTblEntry *rte = rt_fetch(reference->rtindex, query->rtable);
	Step step = {NULL, list_copy(needs)};
	List *attnos = NIL;
	ListCell *cell;

	list_sort(step.provides, compare_columns);
	foreach(cell, step.provides)
		attnos = lappend_int(attnos, lfirst_node(Var, cell)->varattno);

	if (rte->rtekind == RTE_RELATION)
	{
		Relation relation = table_open(rte->relid, NoLock);

		step.op = scan_table(relation, attnos);
		table_close(relation, NoLock);
	}
	else if (rte->rtekind == RTE_SUBQUERY)
		step.op = compile_query(rte->subquery, attnos, ranks);
	else if (rte->rtekind == RTE_CTE)
		step.op = project_columns(
			scan_self(desc_of(entry_columns(rte, reference->rtindex, NULL))), attnos);
	else
		step = join_laterally(query, (Step){unit_create(), NIL}, (Node *) reference, NIL,
							  needs, false);
	return step;
}

/* One item with no lateral reference.  The step may provide more than it must. */
static Step
compile_item(Query *query, Node *node, List *needs, int64 ranks)
{
	JoinExpr *join = IsA(node, JoinExpr) ? (JoinExpr *) node : NULL;
	int own = join ? join->rtindex : castNode(RangeTblRef, node)->rtindex;
	List *definitions = NIL;
	List *items = NIL;
	List *quals = NIL;
	bool derived = false;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, needs)
	{
		Var *var = lfirst(cell);
		Node *definition =
			var->varno == own ? definition_of(rt_fetch(own, query->rtable), var) : NULL;

		definitions = lappend(definitions, definition ? definition : (Node *) var);
		derived |= definition != NULL;
	}
	if (derived)
	{
		List *inputs = expr_terms(NIL, (Node *) definitions, NIL);

		return (Step){
			compile_map(compile_item(query, node, inputs, ranks), NIL, definitions).op,
			needs};
	}

	if (join == NULL)
		return compile_entry(query, (RangeTblRef *) node, needs, ranks);
	if (join->jointype != JOIN_INNER)
		return compile_outer_join(query, join, needs);
	flatten_inner_join(join, &items, &quals);
	return compile_from(query, items, quals, needs);
}

/* Remove and return the conditions that read only these entries. */
static List *
take_conditions(List **conditions, const Bitmapset *relids)
{
	List *taken = NIL;
	ListCell *cell;

	foreach(cell, *conditions)
	{
		Piece *condition = lfirst(cell);

		if (bms_is_subset(condition->relids, relids))
		{
			taken = lappend(taken, condition->node);
			*conditions = foreach_delete_current(*conditions, cell);
		}
	}
	return taken;
}

/* How good a next item it is; negative if it needs one that has not been placed. */
static int
attraction(const Piece *item, List *conditions, const Bitmapset *placed)
{
	Bitmapset *both = bms_union(placed, item->relids);
	int best = 0;
	ListCell *cell;

	if (terms_among(item->terms, placed, false) != NIL)
		return -1;
	foreach(cell, conditions)
	{
		Piece *condition = lfirst(cell);

		if (bms_is_subset(condition->relids, both) &&
			bms_overlap(condition->relids, placed) && !expr_is_dependent(condition->node))
			best =
				Max(best,
					is_opclause(condition->node) &&
							get_mergejoin_opfamilies(((OpExpr *) condition->node)->opno) ?
						2 :
						1);
	}
	return item->terms != NIL ? 2 : best;
}

static Piece *
take_next_item(List **items, List *conditions, const Bitmapset *placed)
{
	Piece *best = NULL;
	int highest = -1;
	ListCell *cell;

	foreach(cell, *items)
	{
		int score = attraction(lfirst(cell), conditions, placed);

		if (score > highest)
		{
			best = lfirst(cell);
			highest = score;
		}
	}
	*items = list_delete_ptr(*items, best);
	return best;
}

static List *
add_terms_of(List *terms, List *pieces)
{
	ListCell *cell;

	foreach(cell, pieces)
		terms = expr_terms(terms, (Node *) ((Piece *) lfirst(cell))->terms, NIL);
	return terms;
}

static Step
filter(Step step, List *quals, List *needs)
{
	return quals ? compile_map(step, quals, needs) : step;
}

static Step
compile_filtered_item(Query *query, const Piece *item, List *quals, List *needs)
{
	int64 ranks = ALL_RANKS;

	if (IsA(item->node, RangeTblRef))
		ranks = ranks_wanted(
			rt_fetch(((RangeTblRef *) item->node)->rtindex, query->rtable)->subquery,
			quals);
	needs = terms_among(needs, item->relids, true);
	return filter(
		compile_item(query, item->node, expr_terms(needs, (Node *) quals, NIL), ranks),
		quals, needs);
}

/* Join one more item; the result provides "needs". */
static Step
add_item(Query *query, Step step, const Piece *item, List *local, List *joining,
		 List *needs)
{
	List *plain = NIL;
	List *dependent = NIL;
	List *kept;
	ListCell *cell;

	if (item->terms != NIL)
		return join_laterally(query, step, item->node, list_concat(local, joining), needs,
							  false);

	foreach(cell, joining)
	{
		if (expr_is_dependent(lfirst(cell)))
			dependent = lappend(dependent, lfirst(cell));
		else
			plain = lappend(plain, lfirst(cell));
	}
	kept = expr_terms(needs, (Node *) dependent, NIL);
	step = join_steps(
		JOIN_INNER, step,
		compile_filtered_item(query, item, local, expr_terms(kept, (Node *) plain, NIL)),
		plain, kept);
	return filter(step, dependent, needs);
}

/* The inner join of some nodes of the query's FROM clause, on "quals" and their own. */
Step
compile_from(Query *query, List *nodes, List *quals, List *needs)
{
	List *flat = NIL;
	List *items = NIL;
	List *conditions = NIL;
	Bitmapset *placed = NULL;
	Step step = {NULL, NIL};
	ListCell *cell;

	quals = list_copy(quals);
	foreach(cell, nodes)
		flatten_joins(lfirst(cell), &flat, &quals);
	if (flat == NIL)
		return filter((Step){unit_create(), NIL}, quals, NIL);
	foreach(cell, flat)
		items = lappend(items, item_piece(query, lfirst(cell)));
	foreach(cell, quals)
		conditions = lappend(conditions, condition_piece(lfirst(cell)));

	while (items != NIL)
	{
		Piece *item = take_next_item(&items, conditions, placed);
		List *local = take_conditions(&conditions, item->relids);
		List *joining;
		List *later;

		placed = bms_union(placed, item->relids);
		joining = take_conditions(&conditions, placed);
		later = terms_among(add_terms_of(add_terms_of(needs, conditions), items), placed,
							true);
		step = step.op ? add_item(query, step, item, local, joining, later) :
						 compile_filtered_item(query, item, local, later);
	}
	return step;
}
