/*
 * inline.c
 *		Putting the bodies of LANGUAGE sql functions in the place of their calls.
 *
 * Such a function is then judged by what it does, and the tables that it reads are inputs
 * like any other.  With Q for its body over the arguments, a call becomes:
 *
 *		one value, and Q has no FROM		the expression in Q
 *		one value							(Q), which has LIMIT 1
 *		a set, alone in FROM				(Q), as a subquery there
 *		a set, elsewhere					unnest(ARRAY(Q))
 *
 * A STRICT function has a test of its arguments before that.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "catalog/setting.h"
#include "compat.h"
#include "delta/normalize/inline.h"
#include "delta/normalize/normalize.h"
#include "timetravel/timetravel.h"

/* Functions that each call the next one twice double at every step. */
#define MAX_INLINED_CALLS 1000

typedef struct Inlining
{
	List **bodies;
	bool readers_too;	 /* the immutable functions that read tables */
	List *active;		 /* the functions whose bodies we are in */
	bool under_own_path; /* one of them sets search_path */
} Inlining;

static Node *inline_node(Node *node, Inlining *inlining);

/* ---- Arguments ---- */

typedef struct Passing
{
	List *arguments;
	int depth;	/* of subqueries, from the level of the call */
	List *used; /* the number of an argument, for each use */
	List *used_in_subquery;
} Passing;

static Node *
relabel(Node *expr, Oid type, int32 typmod, Oid collation)
{
	return applyRelabelType(expr, type, typmod, collation, COERCE_IMPLICIT_CAST, -1,
							false);
}

static Node *
pass_arguments(Node *node, Passing *passing)
{
	Param *param = (Param *) node;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		Query *query;

		passing->depth++;
		query = query_tree_mutator((Query *) node, pass_arguments, passing, 0);
		query->hasSubLinks = checkExprHasSubLink((Node *) query);
		passing->depth--;
		return (Node *) query;
	}
	if (!IsA(node, Param) || param->paramkind != PARAM_EXTERN)
		return expression_tree_mutator(node, pass_arguments, passing);

	passing->used = lappend_int(passing->used, param->paramid);
	node = copyObject((Node *) list_nth(passing->arguments, param->paramid - 1));
	if (passing->depth > 0)
	{
		passing->used_in_subquery =
			lappend_int(passing->used_in_subquery, param->paramid);
		IncrementVarSublevelsUp(node, passing->depth, 0);
	}
	return relabel(node, param->paramtype, exprTypmod(node), param->paramcollid);
}

/* Does it use a value that an expression around it supplies? */
static bool
has_open_placeholder(Node *node, void *context)
{
	if (node == NULL || IsA(node, SubLink))
		return false;
	if (IsA(node, ArrayCoerceExpr))
		return has_open_placeholder((Node *) ((ArrayCoerceExpr *) node)->arg, context);
	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL)
		return has_open_placeholder((Node *) ((CaseExpr *) node)->arg, context);
	return IsA(node, CaseTestExpr) ||
		   (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK) ||
		   expression_tree_walker(node, has_open_placeholder, context);
}

/* Can it be evaluated only at its own query level? */
static bool
is_bound_to_level(Node *expr)
{
	return contain_window_function(expr) || expression_returns_set(expr);
}

static const char *
obstacle_in_arguments(const Passing *passing)
{
	ListCell *cell;

	foreach(cell, passing->arguments)
	{
		int number = foreach_current_index(cell) + 1;

		if (has_open_placeholder(lfirst(cell), NULL))
			return "which is called by IN, CASE or the cast of an array";
		if (is_bound_to_level(lfirst(cell)) &&
			(list_member_int(passing->used_in_subquery, number) ||
			 !list_member_int(passing->used, number)))
			return "which is given the result of a window or set-returning function";
	}
	return NULL;
}

/* Was an argument copied that is too heavy for that, and can all move to a subquery? */
static bool
copied_heavy_argument(const Passing *passing)
{
	Bitmapset *seen = NULL;
	ListCell *cell;

	foreach(cell, is_bound_to_level((Node *) passing->arguments) ? NIL : passing->used)
	{
		if (bms_is_member(lfirst_int(cell), seen) &&
			expr_is_heavy(list_nth(passing->arguments, lfirst_int(cell) - 1)))
			return true;
		seen = bms_add_member(seen, lfirst_int(cell));
	}
	return false;
}

/* (SELECT value FROM (SELECT arguments OFFSET 0) a), which evaluates each of them once.
 */
static Node *
pass_arguments_once(Node *value, List *arguments)
{
	Select *select = select_statement(NULL);
	Query *row = make_query();
	Rows rows;

	row->targetList = make_target_list(copyObject(arguments));
	row->hasSubLinks = checkExprHasSubLink((Node *) arguments);
	IncrementVarSublevelsUp((Node *) row->targetList, 2, 0);
	rows = select_subquery(select, query_fence(row), false);
	rows.columns = list_make1(pass_arguments(value, &(Passing){rows.columns}));
	return make_sublink(EXPR_SUBLINK, select_finish(select, rows));
}

/* That no argument is NULL, in terms of Params; NULL if the call needs no such test. */
static Node *
strictness_test(const FuncExpr *call)
{
	List *tests = NIL;
	ListCell *cell;

	foreach(cell, func_strict(call->funcid) ? call->args : NIL)
	{
		Node *argument = lfirst(cell);
		Node *param = make_parameter(foreach_current_index(cell) + 1, exprType(argument));

		((Param *) param)->paramcollid = exprCollation(argument);
		if (!IsA(argument, Const) || ((Const *) argument)->constisnull)
			tests = lappend(tests, make_null_test(param, IS_NOT_NULL));
	}
	return tests ? (Node *) make_ands_explicit(tests) : NULL;
}

/* ---- Results.  Queries here have no Var of an outer level, so they nest freely. ---- */

static bool
is_one_expression(const Query *query)
{
	return query->rtable == NIL && query->jointree->quals == NULL && !is_grouped(query) &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs && query->cteList == NIL &&
		   !query->limitCount && !query->limitOffset;
}

/* The same rows, each as one value of the call's type. */
static Query *
as_one_column(Query *query, const FunctionBody *body, Oid type)
{
	RowExpr *row = makeNode(RowExpr);
	ListCell *cell;

	if (!body->is_spread)
		return query;

	/* Where it can, the row stays at the level of the ORDER BY, if there is one. */
	if (query->setOperations != NULL || query->hasTargetSRFs)
	{
		Select *select = select_statement(NULL);

		query = select_finish(select, select_subquery(select, query, false));
	}
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (!entry->resjunk)
		{
			const char *name =
				body->columns ?
					NameStr(TupleDescAttr(body->columns, entry->resno - 1)->attname) :
					entry->resname;

			row->args = lappend(row->args, copyObject(entry->expr));
			row->colnames = lappend(row->colnames, makeString(pstrdup(name ? name : "")));
		}
		entry->resjunk = true;
		entry->resno++;
	}
	row->row_typeid = type;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames = type == RECORDOID ? row->colnames : NIL;
	row->location = -1;
	if (query->distinctClause != NIL && !query->hasDistinctOn)
		query->hasDistinctOn = true;
	query->targetList =
		lcons(makeTargetEntry((Expr *) row, 1, "row", false), query->targetList);
	return query;
}

/* The same rows, with a column for each field. */
static Query *
as_fields(Query *query, const FunctionBody *body)
{
	Select *select = select_statement(NULL);
	List *fields = NIL;
	Rows rows;

	if (body->is_spread || body->columns == NULL)
		return query;
	rows = select_subquery(select, query, false);
	for (int i = 0; i < body->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(body->columns, i);
		FieldSelect *field = makeNode(FieldSelect);

		field->arg = copyObject((Expr *) linitial(rows.columns));
		field->fieldnum = (AttrNumber) (i + 1);
		field->resulttype = column->atttypid;
		field->resulttypmod = column->atttypmod;
		field->resultcollid = column->attcollation;
		fields = lappend(fields, column->attisdropped ?
									 (Node *) makeNullConst(INT4OID, -1, InvalidOid) :
									 (Node *) field);
	}
	rows.columns = fields;
	return select_finish(select, rows);
}

/* Its rows if they pass the test, which may be NULL. */
static Query *
rows_if(Query *query, Node *test)
{
	Select *select = select_statement(NULL);

	if (test == NULL)
		return query;
	return select_finish(
		select, select_filter(select_subquery(select, query, false), list_make1(test)));
}

/* Its one row; if it has none, a row of NULLs. */
static Query *
row_or_nulls(Query *query)
{
	Select *select = select_statement(NULL);
	Rows unit = select_subquery(select, make_query(), false);

	return select_finish(select, select_join(select, JOIN_LEFT, unit,
											 select_subquery(select, query, false), NIL));
}

/* Is it NULL whenever an argument is, with no need of a test? */
static bool
is_strict_anyway(Node *value, const FuncExpr *call)
{
	Passing passing = {call->args};

	pass_arguments(value, &passing);
	return !contain_nonstrict_functions(value) &&
		   list_difference_int(attno_range(1, list_length(call->args)), passing.used) ==
			   NIL;
}

/* The call's value in terms of Params; for a set, an array of its values. */
static Node *
value_of(const FuncExpr *call, const FunctionBody *body, Query *query)
{
	Node *test = strictness_test(call);
	Node *value;

	if (call->funcretset)
		return make_case(
			test,
			make_sublink(ARRAY_SUBLINK, as_one_column(query, body, call->funcresulttype)),
			NULL);
	if (is_one_expression(query))
		value =
			(Node *) linitial_node(
				TargetEntry, as_one_column(query, body, call->funcresulttype)->targetList)
				->expr;
	else
		value =
			make_sublink(EXPR_SUBLINK, as_one_column(query, body, call->funcresulttype));
	return make_case(is_strict_anyway(value, call) ? NULL : test, value, NULL);
}

/* ---- Calls ---- */

static bool
inherits_path(Oid function, void *context)
{
	return function_inherits_path(function);
}

static bool
calls_heir_of_path(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, calls_heir_of_path, context, 0);
	return check_functions_in_node(node, inherits_path, context) ||
		   expression_tree_walker(node, calls_heir_of_path, context);
}

/*
 * An immutable function stays, unless it reads a table, or would then look its names up
 * in another path.
 */
static bool
should_inline(FuncExpr *call, const Inlining *inlining)
{
	return function_is_sql(call->funcid) && !OidIsValid(as_of_relation(call)) &&
		   (inlining->under_own_path ||
			func_volatile(call->funcid) != PROVOLATILE_IMMUTABLE ||
			(inlining->readers_too && call_reads_table(call)));
}

/* Read a call's body, and return its query with the calls in that inlined; or NULL. */
static Query *
open_body(FuncExpr *call, TupleDesc columns, const Inlining *outer, FunctionBody **result)
{
	FunctionBody *body = *result = function_body(call, columns);
	Inlining inside = {outer->bodies, outer->readers_too,
					   lappend_oid(list_copy(outer->active), call->funcid),
					   outer->under_own_path || body->own_path != NULL};
	int settings_level;
	Query *query;

	*outer->bodies = lappend(*outer->bodies, body);
	if (list_member_oid(outer->active, call->funcid))
		body->obstacle = "which calls itself";
	else if (list_length(*outer->bodies) > MAX_INLINED_CALLS)
		body->obstacle = "which is one of over " CppAsString2(MAX_INLINED_CALLS) " calls";
	if (body->obstacle != NULL)
		return NULL;

	settings_level = NewGUCNestLevel();
	if (body->own_path != NULL)
		search_path_apply(body->own_path);
	query = (Query *) inline_node((Node *) body->query, &inside);
	AtEOXact_GUC(true, settings_level);
	if (body->own_path != NULL && calls_heir_of_path((Node *) query, NULL))
		body->obstacle = "which sets search_path for a function that cannot be inlined";
	return body->obstacle ? NULL : query;
}

/* What to put in the place of a call in an expression; NULL if it must stay. */
static Node *
inline_call(FuncExpr *call, const Inlining *inlining)
{
	FunctionBody *body;
	Query *query = open_body(call, NULL, inlining, &body);
	Oid type = call->funcresulttype;
	Passing passing = {call->args};
	Node *template;
	Node *value;

	if (query == NULL)
		return NULL;
	if (call->funcretset && ((type == RECORDOID && body->columns == NULL) ||
							 !OidIsValid(get_array_type(type))))
	{
		body->obstacle =
			"which returns arrays or undeclared records, and does not stand alone in FROM";
		return NULL;
	}
	template = value_of(call, body, query);
	value = pass_arguments(template, &passing);
	body->obstacle = obstacle_in_arguments(&passing);
	if (body->obstacle != NULL)
		return NULL;
	if (copied_heavy_argument(&passing))
		value = pass_arguments_once(template, call->args);
	if (!call->funcretset)
		return relabel(value, type, -1, call->funccollid);

	value =
		(Node *) makeFuncExpr(F_UNNEST_ANYARRAY, type, list_make1(value),
							  call->funccollid, call->funccollid, COERCE_EXPLICIT_CALL);
	((FuncExpr *) value)->funcretset = true;
	return value;
}

/* Give a query's columns the very types of those that the entry had as a function. */
static Query *
with_columns_of(Query *query, RangeTblEntry *rte)
{
	List *columns = entry_columns(rte, 1, NULL);
	Select *select = select_statement(NULL);
	Rows rows = select_subquery(select, query, false);
	List *original = list_copy(rows.columns);
	ListCell *column;
	ListCell *cell;

	forboth(cell, rows.columns, column, columns)
		lfirst(cell) = relabel(lfirst(cell), exprType(lfirst(column)),
							   exprTypmod(lfirst(column)), exprCollation(lfirst(column)));
	return equal(original, rows.columns) ? query : select_finish(select, rows);
}

/* Make a subquery of an entry that is one call, whose arguments have been inlined. */
static void
inline_entry(RangeTblEntry *rte, const Inlining *inlining)
{
	RangeTblFunction *item = linitial(rte->functions);
	FuncExpr *call = castNode(FuncExpr, item->funcexpr);
	FunctionBody *body;
	Query *query =
		open_body(call,
				  item->funccolnames ?
					  BuildDescFromLists(item->funccolnames, item->funccoltypes,
										 item->funccoltypmods, item->funccolcollations) :
					  NULL,
				  inlining, &body);
	Node *test = strictness_test(call);

	if (query == NULL)
		return;
	if (call->funcretset)
		query = rows_if(as_fields(query, body), test);
	else if (test != NULL || !is_one_expression(query))
		query = row_or_nulls(rows_if(as_fields(query, body), test));
	else
		query = as_fields(query, body);
	rte->subquery = (Query *) pass_arguments((Node *) with_columns_of(query, rte),
											 &(Passing){call->args});
	rte->rtekind = RTE_SUBQUERY;
	rte->functions = NIL;
}

static void
inline_in_entry(RangeTblEntry *rte, Inlining *inlining)
{
	FuncExpr *call =
		list_length(rte->functions) == 1 && !rte->funcordinality ?
			(FuncExpr *) linitial_node(RangeTblFunction, rte->functions)->funcexpr :
			NULL;

	if (call != NULL && IsA(call, FuncExpr) && should_inline(call, inlining))
	{
		call->args = (List *) inline_node((Node *) call->args, inlining);
		inline_entry(rte, inlining);
	}
	else
		*rte =
			*linitial_node(RangeTblEntry, range_table_mutator(list_make1(rte),
															  inline_node, inlining, 0));
}

/* Has it a call to inline on the result of a window or set-returning function? */
static bool
has_late_call(Node *node, Inlining *inlining)
{
	FuncExpr *call = (FuncExpr *) node;

	if (node == NULL || IsA(node, SubLink) || IsA(node, WindowFunc) ||
		(IsA(node, FuncExpr) && call->funcretset) ||
		(IsA(node, OpExpr) && ((OpExpr *) node)->opretset))
		return false;
	return (IsA(node, FuncExpr) && should_inline(call, inlining) &&
			is_bound_to_level((Node *) call->args)) ||
		   expression_tree_walker(node, has_late_call, inlining);
}

static Query *
without_late_calls(Query *query, Inlining *inlining)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (entry->ressortgroupref == 0 && has_late_call((Node *) entry, inlining))
			columns = bms_add_member(columns, entry->resno);
	}
	return columns ? compute_one_level_up(query, columns) : query;
}

/* A column definition list for the result, which only the function itself could describe.
 */
static void
define_columns(RangeTblFunction *item, Node *call)
{
	TupleDesc columns;

	if (item->funccolnames != NIL || exprType(call) != RECORDOID ||
		equal(item->funcexpr, call) ||
		get_expr_result_type(call, NULL, &columns) != TYPEFUNC_COMPOSITE)
		return;
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		item->funccolnames =
			lappend(item->funccolnames, makeString(pstrdup(NameStr(column->attname))));
		item->funccoltypes = lappend_oid(item->funccoltypes, column->atttypid);
		item->funccoltypmods = lappend_int(item->funccoltypmods, column->atttypmod);
		item->funccolcollations =
			lappend_oid(item->funccolcollations, column->attcollation);
	}
}

static Query *
inline_in_query(Query *original, Inlining *inlining)
{
	int before = list_length(*inlining->bodies);
	Query *query = makeNode(Query);
	ListCell *cell;

	original = without_late_calls(original, inlining);
	*query = *original;
	query->rtable = NIL;
	query_tree_mutator(query, inline_node, inlining, QTW_DONT_COPY_QUERY);
	query->rtable = copyObject(original->rtable);
	foreach(cell, query->rtable)
		inline_in_entry(lfirst(cell), inlining);
	if (list_length(*inlining->bodies) > before)
	{
		name_shared_group_keys(query);
		query->hasSubLinks = checkExprHasSubLink((Node *) query);
	}
	return query;
}

/* The call that an expression makes, by name or through an operator; or NULL. */
static FuncExpr *
as_call(Node *node)
{
	OpExpr *use = (OpExpr *) node;
	FuncExpr *call;

	if (!IsA(node, OpExpr))
		return IsA(node, FuncExpr) ? (FuncExpr *) node : NULL;
	call = makeFuncExpr(get_opcode(use->opno), use->opresulttype, use->args,
						use->opcollid, use->inputcollid, COERCE_EXPLICIT_CALL);
	call->funcretset = use->opretset;
	return call;
}

static Node *
inline_node(Node *node, Inlining *inlining)
{
	Node *original = node;
	FuncExpr *call;
	Node *inlined;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) inline_in_query((Query *) node, inlining);
	node = expression_tree_mutator(node, inline_node, inlining);
	if (IsA(node, RangeTblFunction))
		define_columns((RangeTblFunction *) node,
					   ((RangeTblFunction *) original)->funcexpr);
	call = as_call(node);
	if (call == NULL || !should_inline(call, inlining))
		return node;
	inlined = inline_call(call, inlining);
	return inlined ? inlined : node;
}

Query *
inline_functions(const Query *query, bool readers_too, List **bodies)
{
	return inline_in_query(copyObjectImpl(query), &(Inlining){bodies, readers_too});
}
