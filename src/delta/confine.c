/*
 * confine.c
 *		Leaving the rows that meet some condition out of a view's maintenance.
 *
 * The opposite of the condition moves down to the scans: see operators/condition.c.  The
 * view is then maintained as if its tables, and the stages on the way, had no other rows.
 * So those may leave the tables unlogged, and their state can be deleted.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "delta/confine.h"
#include "delta/detail.h"

static Node *
is_not_true(Node *condition)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = (Expr *) condition;
	test->booltesttype = IS_NOT_TRUE;
	test->location = -1;
	return (Node *) test;
}

/*
 * NIL unless the condition gets as far as an input: nothing would be saved.  A temporal
 * join is left alone, since it forgets the lookups of the rows that it does not see.
 */
static List *
places_of(const ViewPlan *plan, Node *condition)
{
	List *places = NIL;
	ListCell *cell;

	if (plan->obstacle == NULL && !plan->reads_past)
		places = condition_places(plan->detail->root, condition, PASS_EXPRESSIONS);
	foreach(cell, places)
		if (((ScanPlace *) lfirst(cell))->scan->input != NULL)
			return places;
	return NIL;
}

void
evaluation_confine(Evaluation *eval, Node *excluded)
{
	if (places_of(eval->plan, excluded) != NIL)
		operator_impose(eval, eval->plan->detail->root, is_not_true(excluded));
}

static void
delete_where(Oid relid, Node *condition)
{
	Relation table = table_open(relid, RowExclusiveLock);
	TableScanDesc scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);
	TupleTableSlot *row = table_slot_create(table, NULL);
	RowTest *test = row_test_create(list_make1(condition));

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		if (row_test_passes(test, row))
			simple_table_tuple_delete(table, &row->tts_tid, GetActiveSnapshot());
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	table_close(table, NoLock);
	see_own_writes();
}

void
plan_purge_state(const ViewPlan *plan, const List *state_tables, Node *excluded)
{
	ListCell *cell;

	foreach(cell, places_of(plan, excluded))
	{
		ScanPlace *place = lfirst(cell);

		if (place->goes_on)
			delete_where(scan_relid(place->scan, state_tables), place->condition);
	}
}

double
plan_state_rows(const ViewPlan *plan, const List *state_tables)
{
	double rows = 0;
	ListCell *cell;

	foreach(cell, plan->detail->stages)
		rows += table_rows(stage_relid(lfirst(cell), state_tables));
	return rows;
}

/* The distinct conditions at the scans of an input.  *all says if each scan has one. */
static List *
conditions_at(const List *places, Oid relid, bool *all)
{
	List *conditions = NIL;
	List *scans = NIL;
	ListCell *cell;

	*all = false;
	foreach(cell, places)
	{
		ScanPlace *place = lfirst(cell);

		if (place->scan->input == NULL || place->scan->relid != relid)
			continue;
		conditions = list_append_unique(
			conditions, expr_substitute(place->condition, place->scan->vars, NIL));
		scans = list_append_unique_ptr(scans, place->scan);
		*all = list_length(scans) == list_length(place->scan->input->scans);
	}
	return conditions;
}

Node *
plan_input_condition(const ViewPlan *plan, Oid relid, Node *condition)
{
	bool all;
	List *conditions = conditions_at(places_of(plan, condition), relid, &all);

	return all && list_length(conditions) == 1 ? linitial(conditions) : NULL;
}

List *
plan_input_origins(const ViewPlan *plan, Oid relid, Node *condition)
{
	bool all;

	if (plan->obstacle != NULL)
		return NIL;
	return conditions_at(condition_places(plan->detail->root, condition, PASS_LOOSELY),
						 relid, &all);
}

const ViewPlan *
plan_for_tracing(const ViewPlan *plan)
{
	Relation view;

	if (plan->obstacle == NULL)
		return plan;
	view = table_open(plan->view, NoLock);
	plan = query_plan(linitial_node(Query, view->rd_rules->rules[0]->actions));
	table_close(view, NoLock);
	return plan;
}

/* The query that a FROM item stands for, or NULL. */
static Query *
query_of(const Query *query, const RangeTblEntry *rte)
{
	ListCell *cell;

	if (rte->rtekind != RTE_CTE)
		return rte->subquery;
	foreach(cell, rte->ctelevelsup == 0 ? query->cteList : NIL)
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, rte->ctename) == 0)
			return (Query *) lfirst_node(CommonTableExpr, cell)->ctequery;
	return NULL;
}

/* The query of the materialized view that a FROM item names, or NULL. */
static Query *
stored_query_of(const RangeTblEntry *rte)
{
	Relation view;
	Query *query;

	if (rte->rtekind != RTE_RELATION ||
		(rte->relkind != RELKIND_MATVIEW && rte->relkind != RELKIND_VIEW))
		return NULL;
	view = table_open(rte->relid, AccessShareLock);
	query = copyObject(linitial_node(Query, view->rd_rules->rules[0]->actions));
	table_close(view, NoLock);
	return query;
}

static bool
has_aggregating_subquery(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return ((Query *) node)->hasAggs ||
			   query_tree_walker((Query *) node, has_aggregating_subquery, NULL, 0);
	return expression_tree_walker(node, has_aggregating_subquery, NULL);
}

/*
 * A key of GROUP BY names a row, whatever it was computed from.  With "deep", also look
 * into views upstream, subqueries in expressions, and each arm of a set operation.
 */
static bool
is_aggregated(Query *query, AttrNumber attno, bool deep)
{
	TargetEntry *entry = query ? get_tle_by_resno(query->targetList, attno) : NULL;
	Node *value = entry ? (Node *) entry->expr : NULL;
	ListCell *cell;

	check_stack_depth();
	if (contain_aggs_of_level(value, 0) || contain_windowfuncs(value))
		return true;
	if (value == NULL || query->groupClause != NIL)
		return false;
	if (deep && has_aggregating_subquery(value, NULL))
		return true;
	foreach(cell, deep && query->setOperations != NULL ? query->rtable : NIL)
		if (is_aggregated(lfirst_node(RangeTblEntry, cell)->subquery, attno, deep))
			return true;
	foreach(cell, pull_vars_of_level(value, 0))
	{
		Var *column = lfirst(cell);
		RangeTblEntry *rte = rt_fetch(column->varno, query->rtable);
		Query *source = query_of(query, rte);

		if (is_aggregated(deep && source == NULL ? stored_query_of(rte) : source,
						  column->varattno, deep))
			return true;
	}
	return false;
}

bool
plan_column_is_aggregated(const ViewPlan *plan, AttrNumber attno)
{
	return is_aggregated(plan->detail->query, attno, false);
}

bool
plan_column_comes_of_aggregate(const ViewPlan *plan, AttrNumber attno)
{
	return is_aggregated(plan->detail->query, attno, true);
}

void
evaluation_run_rewound_where(Evaluation *eval, Node *condition, RowSink sink, void *arg)
{
	Select *select = select_statement(eval);
	Rows rows = operator_emit(eval->plan->detail->root, select, VERSION_OLD);

	select_finish(
		select,
		select_filter(rows, list_make1(expr_substitute(condition, rows.columns, NIL))));
	run_select(select, sink, arg);
}
