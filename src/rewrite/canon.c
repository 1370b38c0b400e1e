/*
 * canon.c
 *		Spelling expressions so that equal() finds those that mean the same.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "rewrite/shape.h"

typedef struct Mapping
{
	ColumnMapper mapper;
	void *arg;
	int depth;
} Mapping;

static Node *
map_node(Node *node, Mapping *mapping)
{
	Node *result;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && (int) ((Var *) node)->varlevelsup == mapping->depth)
	{
		Var column = *(Var *) node;

		column.varlevelsup = 0;
		result = mapping->mapper(&column, mapping->arg);
		if (mapping->depth > 0)
			IncrementVarSublevelsUp(result, mapping->depth, 0);
		return result;
	}
	if (!IsA(node, Query))
		return expression_tree_mutator(node, map_node, mapping);
	mapping->depth++;
	result = (Node *) query_tree_mutator((Query *) node, map_node, mapping, 0);
	mapping->depth--;
	return result;
}

Node *
map_columns(Node *expr, ColumnMapper mapper, void *arg)
{
	return map_node(expr, &(Mapping){mapper, arg, 0});
}

/* ---- Simplifying ---- */

static List *
fold(PlannerInfo *root, List *exprs)
{
	return (List *) eval_const_expressions(root, (Node *) exprs);
}

static List *
fold_conditions(PlannerInfo *root, List *conditions)
{
	if (conditions == NIL)
		return NIL;
	return make_ands_implicit(
		(Expr *) eval_const_expressions(root, (Node *) make_ands_explicit(conditions)));
}

/* A left join is an inner one if WHERE rejects its padding.  ON names earlier sources. */
static void
drop_rejected_padding(Shape *shape)
{
	for (int number = list_length(shape->sources); number > 0; number--)
	{
		Source *source = source_of(shape, number);

		if (!source->is_padded ||
			!bms_is_member(number, find_nonnullable_rels((Node *) shape->quals)))
			continue;
		shape->quals = list_concat(source->on, shape->quals);
		source->is_padded = false;
		source->on = NIL;
	}
}

/* As the server does, apply a condition on the keys alone before grouping. */
static void
filter_early(Shape *shape)
{
	ListCell *cell;

	foreach(cell, shape->having)
		if (!contain_aggs_of_level(lfirst(cell), 0) && !checkExprHasSubLink(lfirst(cell)))
		{
			shape->quals = lappend(shape->quals, lfirst(cell));
			shape->having = foreach_delete_current(shape->having, cell);
		}
}

List *
class_of_column(const Shape *shape, const Var *column)
{
	ListCell *class;
	ListCell *member;

	foreach(class, shape->classes)
		foreach(member, lfirst(class))
			if (lfirst_node(Var, member)->varno == column->varno &&
				lfirst_node(Var, member)->varattno == column->varattno)
				return lfirst(class);
	return NIL;
}

/* Does the condition make either of two columns as good as the other? */
static bool
equates_columns(Node *condition)
{
	OpExpr *test = (OpExpr *) condition;
	Var *left;
	Var *right;

	if (!is_opclause(condition) || list_length(test->args) != 2)
		return false;
	left = expr_as_column(linitial(test->args));
	right = expr_as_column(lsecond(test->args));
	return left != NULL && right != NULL && left->varattno > 0 && right->varattno > 0 &&
		   !equal(left, right) && left->vartype == right->vartype &&
		   left->vartypmod == right->vartypmod && left->varcollid == right->varcollid &&
		   test->inputcollid == left->varcollid &&
		   test->opno == lookup_type_cache(left->vartype, TYPECACHE_EQ_OPR)->eq_opr &&
		   key_is_exact((Node *) left);
}

static void
join_classes(Shape *shape, const OpExpr *equality)
{
	List *joined = NIL;
	ListCell *cell;

	foreach(cell, equality->args)
	{
		Var *column = expr_as_column(lfirst(cell));
		List *class = class_of_column(shape, column);

		shape->classes = list_delete_ptr(shape->classes, class);
		joined = list_concat_unique(joined, class ? class : list_make1(column));
	}
	shape->classes = lappend(shape->classes, joined);
}

static void
find_classes(Shape *shape)
{
	ListCell *cell;

	foreach(cell, shape->quals)
		if (equates_columns(lfirst(cell)))
		{
			join_classes(shape, lfirst(cell));
			shape->equalities = lappend(shape->equalities, lfirst(cell));
			shape->quals = foreach_delete_current(shape->quals, cell);
		}
}

/* count(*) may do for the count of a column, so that does not read it. */
static bool
note_columns(Node *node, Shape *shape)
{
	Aggref *aggregate = (Aggref *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == 0)
	{
		Source *source = source_of(shape, ((Var *) node)->varno);

		source->columns =
			bms_add_member(source->columns, Max(((Var *) node)->varattno, 0));
	}
	if (IsA(node, Aggref) && aggregate->aggfnoid == F_COUNT_ANY &&
		!aggregate->aggdistinct &&
		IsA(linitial_node(TargetEntry, aggregate->args)->expr, Var) &&
		column_is_never_null(shape,
							 (Var *) linitial_node(TargetEntry, aggregate->args)->expr))
		return note_columns((Node *) aggregate->aggfilter, shape);
	return expression_tree_walker(node, note_columns, shape);
}

void
shape_simplify(Shape *shape, ParamListInfo params)
{
	PlannerGlobal global = {.type = T_PlannerGlobal, .boundParams = params};
	PlannerInfo root = {.type = T_PlannerInfo, .glob = &global};
	ListCell *cell;

	shape->outputs = fold(&root, shape->outputs);
	shape->keys = fold(&root, shape->keys);
	shape->having = fold_conditions(&root, shape->having);
	if (shape->keys != NIL && !shape->has_grouping_sets)
		filter_early(shape);
	shape->quals = fold_conditions(&root, shape->quals);
	foreach(cell, shape->sources)
		((Source *) lfirst(cell))->on =
			fold_conditions(&root, ((Source *) lfirst(cell))->on);
	drop_rejected_padding(shape);

	note_columns(
		(Node *) list_make4(shape->outputs, shape->keys, shape->having, shape->quals),
		shape);
	foreach(cell, shape->sources)
		note_columns((Node *) ((Source *) lfirst(cell))->on, shape);
	find_classes(shape);
}

/* ---- The canonical form ---- */

static Node *
first_of_class(Var *column, void *shape)
{
	List *class = class_of_column(shape, column);

	return (Node *) copyObject(class ? linitial_node(Var, class) : column);
}

/* A number for the columns that an expression reads, in any order; 0 for none. */
static bool
weigh_columns(Node *node, uint64 *weight)
{
	if (node == NULL)
		return false;
	if (IsA(node, CaseTestExpr) ||
		(IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK))
		return true; /* its place is fixed */
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == 0)
		*weight += murmurhash32(((uint32) ((Var *) node)->varno << 16) +
								(uint16) ((Var *) node)->varattno);
	return expression_tree_walker(node, weigh_columns, weight);
}

/* In place.  Only the server's own operators are trusted to commute. */
static bool
order_operands(Node *node, void *context)
{
	OpExpr *operation = (OpExpr *) node;
	uint64 left = 0;
	uint64 right = 0;

	if (node == NULL)
		return false;
	expression_tree_walker(node, order_operands, context);
	if (is_opclause(node) && list_length(operation->args) == 2 &&
		operation->opno < FirstUnpinnedObjectId &&
		!weigh_columns(linitial(operation->args), &left) &&
		!weigh_columns(lsecond(operation->args), &right) && left < right &&
		OidIsValid(get_commutator(operation->opno)))
	{
		CommuteOpExpr(operation);
		set_opfuncid(operation);
	}
	return false;
}

Node *
canonical(const Shape *shape, Node *expr)
{
	expr = map_columns(expr, first_of_class, (void *) shape);
	order_operands(expr, NULL);
	return expr;
}

void
shape_canonicalize(Shape *shape)
{
	ListCell *cell;

	shape->outputs = (List *) canonical(shape, (Node *) shape->outputs);
	shape->keys = (List *) canonical(shape, (Node *) shape->keys);
	shape->having = (List *) canonical(shape, (Node *) shape->having);
	shape->quals = (List *) canonical(shape, (Node *) shape->quals);
	foreach(cell, shape->sources)
		((Source *) lfirst(cell))->on =
			(List *) canonical(shape, (Node *) ((Source *) lfirst(cell))->on);
}

/* ---- Subqueries ---- */

static void
forget_own_names(Query *level)
{
	bool is_ordered_only =
		!level->groupClause && !level->distinctClause && !level->windowClause;
	ListCell *cell;

	compat_forget_origin(level);
	level->canSetTag = true;
	foreach(cell, level->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		entry->alias = entry->eref = entry->join_using_alias = NULL;
	}
	foreach(cell, level->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		entry->resname = NULL;
		entry->resorigtbl = InvalidOid;
		entry->resorigcol = 0;
		if (is_ordered_only && level->sortClause == NIL)
			entry->ressortgroupref = 0;
	}
}

static bool
forget_names(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, JoinExpr))
		((JoinExpr *) node)->alias = NULL;
	if (!IsA(node, Query))
		return expression_tree_walker(node, forget_names, context);
	forget_own_names((Query *) node);
	return query_tree_walker((Query *) node, forget_names, context, 0);
}

Node *
anonymous(Node *expr)
{
	expr = copyObject(expr);
	forget_names(expr, NULL);
	return expr;
}
