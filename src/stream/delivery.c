/*
 * delivery.c
 *		Refusing to commit a read of a stream whose statement stopped short of its events.
 *
 * read_stream() moves the stream past a whole batch, and cannot know what the query
 * around it will do.  To filter or aggregate the events is the consumer's choice.  But
 * LIMIT, OFFSET, EXISTS, SELECT INTO or a cursor that is closed early drop events that
 * nobody has looked at.  So after the executor has run we trace the batch up the plan,
 * and if it was cut short, the transaction cannot commit.  It can still roll back, which
 * is how one peeks at a stream.
 *
 * Events that a function returns straight from its query are a batch of the statement
 * that called it, and are traced again there.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "compat.h"
#include "stream/internal.h"
#include "stream/stream.h"

/* The events that one plan node has read.  It lives as long as its executor. */
typedef struct Batch
{
	dlist_node link;
	MemoryContextCallback on_free;
	uint64 id;
	EState *estate;
	ExprContext *caller; /* identifies the node; NULL if a user's function came between */
	NameData stream;
	SubTransactionId read_in;
	int64 events;
	int64 fetched; /* rows of the whole statement */
	bool fetched_all;
} Batch;

/* A batch that is cut short so far.  It lives as long as the transaction. */
typedef struct Shortfall
{
	uint64 batch;
	NameData stream;
	SubTransactionId read_in;
} Shortfall;

/* What has become of a batch in a node's result, from worst to best. */
typedef enum Fate
{
	FATE_ABSENT,
	FATE_CUT,
	FATE_MIXED,	   /* a number of rows says nothing of the number of events */
	FATE_ONE_EACH, /* there is at most one row for each event, and no other */
	FATE_CONSUMED  /* all of it has gone into one value */
} Fate;

/* One walk down a plan. */
typedef struct Trace
{
	const Batch *batch;
	Bitmapset
		*correlated; /* the parameters that nodes above set for each of their rows */
} Trace;

static dlist_head batches = DLIST_STATIC_INIT(batches);
static List *shortfalls = NIL;

/* A running count of the events that functions have returned, and their latest stream. */
static int64 returned_events = 0;
static NameData returned_stream;

static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;

/* ---- Tracing a batch ---- */

static Fate fate_in(PlanState *node, Trace *trace);

static Fate
better(Fate a, Fate b)
{
	return Max(a, b);
}

/* The fate when all of a result goes into one value, or into a table. */
static Fate
fate_at_end(Fate fate)
{
	return fate <= FATE_CUT ? fate : FATE_CONSUMED;
}

/* The fate when no more than this many rows are taken. */
static Fate
stop_after(Fate fate, int64 rows, const Trace *trace)
{
	return fate == FATE_MIXED || (fate == FATE_ONE_EACH && rows < trace->batch->events) ?
			   FATE_CUT :
			   fate;
}

static Fate
fate_in_all(PlanState **nodes, int count, Trace *trace)
{
	Fate fate = FATE_ABSENT;

	for (int i = 0; i < count; i++)
		fate = better(fate, fate_in(nodes[i], trace));
	return fate;
}

/* The fate in a node's input.  A CTE is traced through each of its scans. */
static Fate
fate_below(PlanState *node, Trace *trace)
{
	switch (nodeTag(node))
	{
		case T_SubqueryScanState:
			return fate_in(((SubqueryScanState *) node)->subplan, trace);
		case T_CteScanState:
			return fate_in(((CteScanState *) node)->cteplanstate, trace);
		case T_AppendState:
			return fate_in_all(((AppendState *) node)->appendplans,
							   ((AppendState *) node)->as_nplans, trace);
		case T_MergeAppendState:
			return fate_in_all(((MergeAppendState *) node)->mergeplans,
							   ((MergeAppendState *) node)->ms_nplans, trace);
		default:
			return better(fate_in(outerPlanState(node), trace),
						  fate_in(innerPlanState(node), trace));
	}
}

/* The fate in a node's result, given that in its input. */
static Fate
fate_through(PlanState *node, Fate fate, Trace *trace)
{
	if (fate <= FATE_CUT)
		return fate;

	/* To look up some events for each row of another table is to join them. */
	if (IsA(node, LimitState) && !bms_overlap(node->plan->extParam, trace->correlated))
	{
		LimitState *limit = (LimitState *) node;

		if (limit->offset > 0)
			return stop_after(fate, 0, trace);
		if (!limit->noCount && limit->lstate != LIMIT_SUBPLANEOF &&
			limit->lstate != LIMIT_EMPTY)
			return stop_after(fate, limit->count, trace);
	}
	if (IsA(node, AggState) && ((AggState *) node)->aggstrategy == AGG_PLAIN)
		return FATE_CONSUMED;
	if (innerPlanState(node) != NULL)
		return fate == FATE_CONSUMED ? fate : FATE_MIXED;
	if (IsA(node, AppendState) || IsA(node, MergeAppendState) ||
		IsA(node, ProjectSetState))
		return FATE_MIXED;
	return fate;
}

/* The fate in the subqueries of a node's expressions. */
static Fate
fate_in_sublinks(List *subplans, Trace *trace)
{
	Fate best = FATE_ABSENT;
	ListCell *cell;

	foreach(cell, subplans)
	{
		SubPlanState *state = lfirst(cell);
		SubLinkType type = state->subplan->subLinkType;
		ListCell *param;
		Fate fate;

		foreach(param, state->subplan->parParam)
			trace->correlated = bms_add_member(trace->correlated, lfirst_int(param));
		fate = type == CTE_SUBLINK ? FATE_ABSENT : fate_in(state->planstate, trace);
		if (type == EXISTS_SUBLINK &&
			!bms_overlap(state->planstate->plan->extParam, trace->correlated))
			fate = stop_after(fate, 0, trace);
		best = better(best, fate_at_end(fate));
	}
	return best;
}

static bool
calls_user_set_function(Node *node, void *context)
{
	if (node != NULL && IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset &&
		((FuncExpr *) node)->funcid >= FirstNormalObjectId)
		return true;
	return expression_tree_walker(node, calls_user_set_function, context);
}

/* Nothing says which of several functions returned a batch, so any of them may have. */
static bool
is_source(PlanState *node, const Batch *batch)
{
	if (batch->caller != NULL)
		return node->ps_ExprContext == batch->caller;
	if (IsA(node, FunctionScanState))
		return calls_user_set_function((Node *) ((FunctionScan *) node->plan)->functions,
									   NULL);
	return IsA(node, ProjectSetState) &&
		   calls_user_set_function((Node *) node->plan->targetlist, NULL);
}

static const Bitmapset *
parameters_of_call(const Plan *source)
{
	if (!IsA(source, FunctionScan))
		return source->extParam;
	return linitial_node(RangeTblFunction, ((const FunctionScan *) source)->functions)
		->funcparams;
}

static Fate
fate_in(PlanState *node, Trace *trace)
{
	ListCell *cell;

	if (node == NULL)
		return FATE_ABSENT;
	if (is_source(node, trace->batch))
	{
		/* Where each outer row reads a batch of its own, a LIMIT is no mere lookup. */
		if (bms_overlap(parameters_of_call(node->plan), trace->correlated))
			trace->correlated = NULL;
		return FATE_ONE_EACH;
	}
	check_stack_depth();
	foreach(cell, IsA(node, NestLoopState) ? ((NestLoop *) node->plan)->nestParams : NIL)
		trace->correlated =
			bms_add_member(trace->correlated, lfirst_node(NestLoopParam, cell)->paramno);
	return better(fate_through(node, fate_below(node, trace), trace),
				  better(fate_in_sublinks(node->initPlan, trace),
						 fate_in_sublinks(node->subPlan, trace)));
}

/* The fate in as much of the statement's result as has been fetched. */
static Fate
fate_so_far(QueryDesc *query, const Batch *batch)
{
	Trace trace = {batch};
	Fate fate = fate_in(query->planstate, &trace);
	ListCell *cell;

	if (!batch->fetched_all)
		fate = stop_after(fate, batch->fetched, &trace);

	/* A CTE that writes runs to its end, whoever reads it. */
	foreach(cell, query->estate->es_auxmodifytables)
		fate = better(fate, fate_at_end(fate_in(lfirst(cell), &trace)));
	bms_free(trace.correlated);
	return fate;
}

/* ---- Keeping account ---- */

static void
forget_batch(void *batch)
{
	dlist_delete(&((Batch *) batch)->link);
}

static void
expect_events(EState *estate, ExprContext *caller, const char *stream, int64 events)
{
	static uint64 last_id = 0;
	Batch *batch;
	dlist_iter iter;

	if (events == 0)
		return;
	dlist_foreach(iter, &batches)
	{
		batch = dlist_container(Batch, link, iter.cur);
		if (batch->estate == estate && batch->caller == caller)
		{
			batch->events += events;
			return;
		}
	}
	batch = MemoryContextAlloc(estate->es_query_cxt, sizeof(Batch));
	*batch = (Batch){.on_free = {.func = forget_batch, .arg = batch},
					 .id = ++last_id,
					 .estate = estate,
					 .caller = caller,
					 .read_in = GetCurrentSubTransactionId(),
					 .events = events};
	namestrcpy(&batch->stream, stream);
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &batch->on_free);
	dlist_push_head(&batches, &batch->link);
}

void
delivery_expect(ExprContext *caller, const char *stream, int64 events)
{
	expect_events(caller->ecxt_estate, caller, stream, events);
}

/* Make the list of shortfalls say whether the batch is one. */
static void
record_fate(const Batch *batch, Fate fate)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	ListCell *cell;

	foreach(cell, shortfalls)
		if (((Shortfall *) lfirst(cell))->batch == batch->id)
		{
			pfree(lfirst(cell));
			shortfalls = foreach_delete_current(shortfalls, cell);
		}
	if (fate == FATE_CUT)
	{
		Shortfall *shortfall = palloc(sizeof(Shortfall));

		*shortfall = (Shortfall){batch->id, batch->stream, batch->read_in};
		shortfalls = lappend(shortfalls, shortfall);
	}
	MemoryContextSwitchTo(caller);
}

/* Is the statement's result that of a function, as under RETURN QUERY? */
static bool
returns_from_function(const QueryDesc *query)
{
	return query->operation == CMD_SELECT && (query->dest->mydest == DestSQLFunction ||
											  query->dest->mydest == DestTuplestore);
}

/*
 * The statement has returned more rows, and perhaps its last.  "returned_before" is what
 * returned_events was before it ran.
 */
static void
judge_batches(QueryDesc *query, int64 returned_before, int64 rows, bool at_end)
{
	dlist_iter iter;

	expect_events(query->estate, NULL, NameStr(returned_stream),
				  returned_events - returned_before);
	returned_events = returned_before;
	dlist_foreach(iter, &batches)
	{
		Batch *batch = dlist_container(Batch, link, iter.cur);
		Fate fate;

		if (batch->estate != query->estate)
			continue;
		batch->fetched += rows;
		batch->fetched_all |= at_end;
		record_fate(batch, fate = fate_so_far(query, batch));
		if (at_end && (fate == FATE_MIXED || fate == FATE_ONE_EACH) &&
			returns_from_function(query))
		{
			returned_events = returned_before + rows;
			returned_stream = batch->stream;
		}
	}
}

static void
executor_run(COMPAT_EXECUTOR_RUN_PARAMETERS)
{
	int64 returned_before = returned_events;

	next_executor_run(COMPAT_EXECUTOR_RUN_ARGUMENTS);
	if (ScanDirectionIsForward(direction))
		judge_batches(query, returned_before, (int64) query->estate->es_processed,
					  count == 0 || query->estate->es_processed < count);
}

static void
executor_finish(QueryDesc *query)
{
	int64 returned_before = returned_events;

	next_executor_finish(query);
	judge_batches(query, returned_before, 0, false);
}

static void
end_transaction(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
		shortfalls = NIL;
}

void
streams_check_delivery(void)
{
	if (shortfalls != NIL)
		ereport(
			ERROR,
			(errcode(ERRCODE_CARDINALITY_VIOLATION),
			 errmsg("cannot commit a read of stream \"%s\" that left events unseen",
					NameStr(((Shortfall *) linitial(shortfalls))->stream)),
			 errdetail("LIMIT, OFFSET, EXISTS, SELECT INTO or a cursor stopped short of "
					   "the whole batch. The stream will give these events again."),
			 errhint("Limit a batch with the argument max_rows, and fetch all of it.")));
}

/* The later subtransactions are those within this one. */
static void
end_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
				   void *arg)
{
	ListCell *cell;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	foreach(cell, shortfalls)
		if (((Shortfall *) lfirst(cell))->read_in >= id)
			shortfalls = foreach_delete_current(shortfalls, cell);
}

void
stream_init(void)
{
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = executor_run;
	next_executor_finish =
		ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = executor_finish;
	RegisterXactCallback(end_transaction, NULL);
	RegisterSubXactCallback(end_subtransaction, NULL);
}
