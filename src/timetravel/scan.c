/*
 * scan.c
 *		The executor node that scans a table's past, as path.c plans it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "compat.h"
#include "timetravel/internal.h"

typedef struct PastScanState
{
	CustomScanState scan;
	List *values;		 /* an ExprState for each parameter of the inner plan */
	ExprState *instant;	 /* NULL if the session's is read */
	TimestampTz session; /* the session's, as the scan began */
	ParamListInfo params;
	ExprContext *value_context; /* holds the parameters until the next rescan */
	Rewind *rewind;
	int *picks; /* see plain_projection() */
	bool started;
	bool empty;
} PastScanState;

/*
 * If the node only picks some of the columns that are read, the place of each
 * among those; else NULL.  Such a node is the common case, and copies them itself.
 */
static int *
plain_projection(CustomScan *plan)
{
	int *picks = palloc(list_length(plan->scan.plan.targetlist) * sizeof(int));
	ListCell *target;
	ListCell *attnum;

	foreach(target, plan->scan.plan.targetlist)
	{
		Var *var = (Var *) lfirst_node(TargetEntry, target)->expr;

		if (!IsA(var, Var) || var->varattno == InvalidAttrNumber)
			return NULL;
		foreach(attnum, list_nth(plan->custom_private, SCAN_COLUMNS))
			if (lfirst_int(attnum) == var->varattno)
				picks[foreach_current_index(target)] = foreach_current_index(attnum);
	}
	return plan->scan.plan.qual == NIL ? picks : NULL;
}

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	PastScanState *state = (PastScanState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	Relation relation = node->ss.ss_currentRelation;

	/* In a copy of the descriptor, virtual generated columns are ordinary ones. */
	ExecInitScanTupleSlot(estate, &node->ss,
						  CreateTupleDescCopy(RelationGetDescr(relation)),
						  &TTSOpsVirtual);

	state->values = ExecInitExprList(plan->custom_exprs, &node->ss.ps);
	if (boolVal(list_nth(plan->custom_private, SCAN_HAS_INSTANT)))
	{
		state->instant = llast(state->values);
		state->values = list_delete_last(state->values);
	}
	else
		state->session = session_instant();

	/* The plan cache cannot tell that a call of as_of() depends on row_security. */
	if (state->instant)
		(void) check_enable_rls(RelationGetRelid(relation), InvalidOid, false);
	if (state->instant || state->session != DT_NOEND)
		check_may_read_history(relation);

	state->picks = estate->es_epq_active ? NULL : plain_projection(plan);
	state->params = makeParamList(list_length(state->values));
	state->value_context = CreateExprContext(estate);

	state->rewind = rewind_begin(
		node->ss.ss_ScanTupleSlot, relation, list_nth(plan->custom_private, SCAN_COLUMNS),
		list_nth(plan->custom_private, SCAN_PRESENT),
		list_nth(plan->custom_private, SCAN_MEMBERS),
		list_nth(plan->custom_private, SCAN_KEY), state->params, estate->es_snapshot);
}

/* Evaluate the instant and the parameters.  Returns false if the instant is null. */
static bool
start_scan(PastScanState *state)
{
	ExprContext *context = state->value_context;
	TimestampTz instant = state->session;
	bool is_null = false;
	MemoryContext caller;
	ListCell *cell;

	ResetExprContext(context);
	caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	if (state->instant)
	{
		Datum value = ExecEvalExpr(state->instant, context, &is_null);

		if (!is_null)
			instant = instant_from_datum(value, exprType((Node *) state->instant->expr));
		if (!is_null && instant == DT_NOEND)
			instant_check_past(instant);
	}
	foreach(cell, state->values)
	{
		ExprState *value = lfirst(cell);
		ParamExternData *param = &state->params->params[foreach_current_index(cell)];

		param->ptype = exprType((Node *) value->expr);
		param->pflags = PARAM_FLAG_CONST;
		param->value = ExecEvalExpr(value, context, &param->isnull);
	}
	MemoryContextSwitchTo(caller);

	if (!is_null)
		rewind_to(state->rewind, instant);
	return !is_null;
}

static inline bool
has_rows(PastScanState *state)
{
	if (!state->started)
	{
		state->empty = !start_scan(state);
		state->started = true;
	}
	return !state->empty;
}

static TupleTableSlot *
next_row(ScanState *node)
{
	PastScanState *state = (PastScanState *) node;

	return has_rows(state) ? rewind_next(state->rewind) : NULL;
}

/* Every condition is among the node's own, which the executor checks again. */
static bool
recheck_row(ScanState *node, TupleTableSlot *row)
{
	return true;
}

static TupleTableSlot *
exec_scan(CustomScanState *node)
{
	PastScanState *state = (PastScanState *) node;
	TupleTableSlot *result = node->ss.ps.ps_ResultTupleSlot;
	RowValues *row;

	if (state->picks == NULL)
		return ExecScan(&node->ss, next_row, recheck_row);

	ExecClearTuple(result);
	if (!has_rows(state) || (row = rewind_next_values(state->rewind)) == NULL)
		return NULL;
	for (int i = 0; i < result->tts_tupleDescriptor->natts; i++)
	{
		result->tts_values[i] = row->values[state->picks[i]];
		result->tts_isnull[i] = row->nulls[state->picks[i]];
	}
	return ExecStoreVirtualTuple(result);
}

static void
rescan(CustomScanState *node)
{
	((PastScanState *) node)->started = false;
	ExecScanReScan(&node->ss);
}

static void
end_scan(CustomScanState *node)
{
	rewind_end(((PastScanState *) node)->rewind);
}

/* Append the names of the indexes that a plan over one table scans. */
static List *
append_indexes(List *names, Plan *plan)
{
	List *children = NIL;
	ListCell *cell;

	if (plan == NULL)
		return names;
	if (IsA(plan, IndexScan))
		return lappend(names, get_rel_name(((IndexScan *) plan)->indexid));
	if (IsA(plan, IndexOnlyScan))
		return lappend(names, get_rel_name(((IndexOnlyScan *) plan)->indexid));
	if (IsA(plan, BitmapIndexScan))
		return lappend(names, get_rel_name(((BitmapIndexScan *) plan)->indexid));

	if (IsA(plan, Append))
		children = ((Append *) plan)->appendplans;
	else if (IsA(plan, BitmapAnd))
		children = ((BitmapAnd *) plan)->bitmapplans;
	else if (IsA(plan, BitmapOr))
		children = ((BitmapOr *) plan)->bitmapplans;
	foreach(cell, children)
		names = append_indexes(names, lfirst(cell));
	return append_indexes(names, plan->lefttree);
}

static void
explain_scan(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	List *fields = ((CustomScan *) node->ss.ps.plan)->custom_private;
	List *indexes =
		append_indexes(NIL, list_nth_node(PlannedStmt, fields, SCAN_PRESENT)->planTree);

	if (indexes != NIL)
		ExplainPropertyList("Indexes", indexes, explain);
	ExplainPropertyText("Changes Read",
						list_nth(fields, SCAN_KEY) ? "by key" : "all since the instant",
						explain);
}

static const CustomExecMethods exec_methods = {.CustomName = PAST_SCAN_NAME,
											   .BeginCustomScan = begin_scan,
											   .ExecCustomScan = exec_scan,
											   .ReScanCustomScan = rescan,
											   .EndCustomScan = end_scan,
											   .ExplainCustomScan = explain_scan};

static Node *
create_state(CustomScan *plan)
{
	PastScanState *state = palloc0(sizeof(PastScanState));

	NodeSetTag(state, T_CustomScanState);
	state->scan.methods = &exec_methods;
	return (Node *) state;
}

const CustomScanMethods past_scan_methods = {.CustomName = PAST_SCAN_NAME,
											 .CreateCustomScanState = create_state};
