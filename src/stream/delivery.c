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
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "miscadmin.h"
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
	ExprContext *caller; /* identifies the node */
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

static dlist_head batches = DLIST_STATIC_INIT(batches);
static List *shortfalls = NIL;

static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;

/* ---- Tracing a batch ---- */

static Fate fate_in(PlanState *node, const Batch *batch);

static Fate
better(Fate a, Fate b)
{
	return Max(a, b);
}

/* The fate when no more than this many rows are taken. */
static Fate
stop_after(Fate fate, int64 rows, const Batch *batch)
{
	return fate == FATE_MIXED || (fate == FATE_ONE_EACH && rows < batch->events) ?
			   FATE_CUT :
			   fate;
}

static Fate
fate_in_all(PlanState **nodes, int count, const Batch *batch)
{
	Fate fate = FATE_ABSENT;

	for (int i = 0; i < count; i++)
		fate = better(fate, fate_in(nodes[i], batch));
	return fate;
}

/* The fate in a node's input.  A CTE is traced through each of its scans. */
static Fate
fate_below(PlanState *node, const Batch *batch)
{
	switch (nodeTag(node))
	{
		case T_SubqueryScanState:
			return fate_in(((SubqueryScanState *) node)->subplan, batch);
		case T_CteScanState:
			return fate_in(((CteScanState *) node)->cteplanstate, batch);
		case T_AppendState:
			return fate_in_all(((AppendState *) node)->appendplans,
							   ((AppendState *) node)->as_nplans, batch);
		case T_MergeAppendState:
			return fate_in_all(((MergeAppendState *) node)->mergeplans,
							   ((MergeAppendState *) node)->ms_nplans, batch);
		default:
			return better(fate_in(outerPlanState(node), batch),
						  fate_in(innerPlanState(node), batch));
	}
}

/* The fate in a node's result, given that in its input. */
static Fate
fate_through(PlanState *node, Fate fate, const Batch *batch)
{
	if (fate <= FATE_CUT)
		return fate;
	if (IsA(node, LimitState))
	{
		LimitState *limit = (LimitState *) node;

		if (limit->offset > 0)
			return stop_after(fate, 0, batch);
		if (!limit->noCount && limit->lstate != LIMIT_SUBPLANEOF &&
			limit->lstate != LIMIT_EMPTY)
			return stop_after(fate, limit->count, batch);
	}
	if (IsA(node, AggState) && ((AggState *) node)->aggstrategy == AGG_PLAIN)
		return FATE_CONSUMED;
	if (innerPlanState(node) != NULL || IsA(node, AppendState) ||
		IsA(node, MergeAppendState) || IsA(node, ProjectSetState))
		return Min(fate, FATE_MIXED);
	return fate;
}

/* The fate in the subqueries of a node's expressions. */
static Fate
fate_in_sublinks(List *subplans, const Batch *batch)
{
	Fate best = FATE_ABSENT;
	ListCell *cell;

	foreach(cell, subplans)
	{
		SubPlanState *state = lfirst(cell);
		SubLinkType type = state->subplan->subLinkType;
		Fate fate = type == CTE_SUBLINK ? FATE_ABSENT : fate_in(state->planstate, batch);

		if (type == EXISTS_SUBLINK)
			fate = stop_after(fate, 0, batch);
		best = better(best, fate <= FATE_CUT ? fate : FATE_CONSUMED);
	}
	return best;
}

static Fate
fate_in(PlanState *node, const Batch *batch)
{
	if (node == NULL)
		return FATE_ABSENT;
	if (node->ps_ExprContext == batch->caller)
		return FATE_ONE_EACH;
	check_stack_depth();
	return better(fate_through(node, fate_below(node, batch), batch),
				  better(fate_in_sublinks(node->initPlan, batch),
						 fate_in_sublinks(node->subPlan, batch)));
}

static bool
is_cut_short(QueryDesc *query, const Batch *batch)
{
	Fate fate = fate_in(query->planstate, batch);
	ListCell *cell;

	if (!batch->fetched_all)
		fate = stop_after(fate, batch->fetched, batch);

	/* A CTE that writes runs to its end, whoever reads it. */
	foreach(cell, query->estate->es_auxmodifytables)
		fate = better(fate, fate_in(lfirst(cell), batch));
	return fate == FATE_CUT;
}

/* ---- Keeping account ---- */

static void
forget_batch(void *batch)
{
	dlist_delete(&((Batch *) batch)->link);
}

void
delivery_expect(ExprContext *caller, const char *stream, int64 events)
{
	static uint64 last_id = 0;
	Batch *batch;
	dlist_iter iter;

	if (events == 0)
		return;
	dlist_foreach(iter, &batches)
	{
		batch = dlist_container(Batch, link, iter.cur);
		if (batch->caller == caller)
		{
			batch->events += events;
			return;
		}
	}
	batch = MemoryContextAlloc(caller->ecxt_per_query_memory, sizeof(Batch));
	*batch = (Batch){.on_free = {.func = forget_batch, .arg = batch},
					 .id = ++last_id,
					 .caller = caller,
					 .read_in = GetCurrentSubTransactionId(),
					 .events = events};
	namestrcpy(&batch->stream, stream);
	MemoryContextRegisterResetCallback(caller->ecxt_per_query_memory, &batch->on_free);
	dlist_push_head(&batches, &batch->link);
}

/* Make the list of shortfalls say whether the batch is one. */
static void
judge_batch(QueryDesc *query, const Batch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	ListCell *cell;

	foreach(cell, shortfalls)
		if (((Shortfall *) lfirst(cell))->batch == batch->id)
		{
			pfree(lfirst(cell));
			shortfalls = foreach_delete_current(shortfalls, cell);
		}
	if (is_cut_short(query, batch))
	{
		Shortfall *shortfall = palloc(sizeof(Shortfall));

		*shortfall = (Shortfall){batch->id, batch->stream, batch->read_in};
		shortfalls = lappend(shortfalls, shortfall);
	}
	MemoryContextSwitchTo(caller);
}

/* The statement has returned more rows, and perhaps its last. */
static void
judge_batches(QueryDesc *query, int64 rows, bool at_end)
{
	dlist_iter iter;

	dlist_foreach(iter, &batches)
	{
		Batch *batch = dlist_container(Batch, link, iter.cur);

		if (batch->caller->ecxt_estate != query->estate)
			continue;
		batch->fetched += rows;
		batch->fetched_all |= at_end;
		judge_batch(query, batch);
	}
}

static void
executor_run(COMPAT_EXECUTOR_RUN_PARAMETERS)
{
	next_executor_run(COMPAT_EXECUTOR_RUN_ARGUMENTS);
	if (ScanDirectionIsForward(direction))
		judge_batches(query, (int64) query->estate->es_processed,
					  count == 0 || query->estate->es_processed < count);
}

static void
executor_finish(QueryDesc *query)
{
	next_executor_finish(query);
	judge_batches(query, 0, false);
}

static void
end_transaction(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
		shortfalls = NIL;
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
