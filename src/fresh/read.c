/*
 * read.c
 *		The course of a fresh read: nothing, a delta or the query.
 *
 * The delta gets a share of what the query is expected to cost, and a few times work_mem.
 * If it needs more it is given up, so a read never takes much longer than the query.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "changelog/onlooker.h"
#include "compat.h"
#include "fresh/internal.h"

#define DELTA_SHARE 0.4

/* So much takes a millisecond or two, and is not worth weighing. */
#define LEAST_BUDGET 600.0

#define WORK_MEMS 4

typedef struct Reading
{
	Oid view;
	const RowsWanted *wanted;
	RowSink sink;
	void *arg;
	FreshRead result;

	Survey *survey;
	Budget budget;
	TupleTableSlot *projected;
} Reading;

/* ---- Views that were current when nothing had yet changed ---- */

static struct
{
	MemoryContext context;
	LogPosition *snapshot;
	List *views;
} current;

/* Above READ COMMITTED a read must also leave the locks that the query would. */
static bool
may_remember(void)
{
	return !IsolationUsesXactSnapshot() && !IsInParallelMode() &&
		   !TransactionIdIsValid(GetTopTransactionIdIfAny()) && !strategy_is_forced();
}

static bool
snapshot_is_remembered(void)
{
	return current.snapshot != NULL &&
		   onlooker_sees_same(current.snapshot, log_position_of(GetActiveSnapshot()));
}

static void
remember_current(Oid view)
{
	bool is_same = snapshot_is_remembered();
	MemoryContext caller;

	if (current.context == NULL)
		current.context = AllocSetContextCreate(
			TopMemoryContext, "protonbase current views", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(current.context);
	if (!is_same)
	{
		current.snapshot = NULL;
		current.views = NIL;
		MemoryContextReset(current.context);
		current.snapshot = log_position_of(GetActiveSnapshot());
	}
	current.views = lappend_oid(current.views, view);
	MemoryContextSwitchTo(caller);
}

/* ---- As the owner ---- */

static Evaluation *
begin_query(const Reading *reading)
{
	return evaluation_begin(reading->survey->standing.plan,
							GetCurrentTransactionStartTimestamp(), false, NULL);
}

static void
evaluate_delta(void *arg)
{
	Reading *reading = arg;

	reading->budget.memory = WORK_MEMS * (int64) work_mem * 1024;
	reading->budget.cost =
		strategy_is_forced() ?
			get_float8_infinity() :
			Max(LEAST_BUDGET, DELTA_SHARE * evaluation_direct_cost(begin_query(reading),
																   reading->wanted));
	reading->result.overlay =
		pending_overlay(reading->survey, reading->wanted->conditions, &reading->budget,
						&reading->result.changes);
}

/*
 * Returns a reason to run the query, or NULL.  A delta can fail on a row that the query
 * would have filtered out first, so whether there is an error is for the query to say.
 */
static const char *
try_delta(Reading *reading)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "protonbase pending changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ErrorData *error = attempt(evaluate_delta, reading);
	const char *reason;

	MemoryContextSwitchTo(caller);
	if (error == NULL)
		return NULL;
	if (error->sqlerrcode == ERRCODE_OVER_BUDGET)
		reason = pstrdup(error->message);
	else if (error_interrupts(error) ||
			 ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INTERNAL_ERROR)
		ReThrowError(error);
	else
		reason = "an expression failed on a pending change";
	MemoryContextDelete(context);
	return reason;
}

static void
pass_on_wanted_columns(TupleTableSlot *row, void *arg)
{
	Reading *reading = arg;
	TupleTableSlot *projected = ExecClearTuple(reading->projected);
	ListCell *cell;

	foreach(cell, reading->wanted->attnos)
		projected->tts_values[foreach_current_index(cell)] = slot_getattr(
			row, lfirst_int(cell), &projected->tts_isnull[foreach_current_index(cell)]);
	reading->sink(ExecStoreVirtualTuple(projected), reading->arg);
}

static void
read_as_owner(void *arg)
{
	Reading *reading = arg;
	FreshRead *result = &reading->result;
	Standing *standing;

	reading->survey = survey_view(reading->view);
	standing = &reading->survey->standing;

	/* A worker cannot know what its leader has written and not yet logged. */
	result->reason = IsInParallelMode() ? "the reader is part of a parallel query" :
										  standing->obstacle;
	if (result->reason == NULL && !reading->survey->is_current)
		result->reason = try_delta(reading);

	if (result->reason != NULL)
	{
		Evaluation *eval = begin_query(reading);

		if (standing->state != NULL)
			evaluation_attach_recalls(eval, standing->state->state_tables);
		evaluation_run_directly(eval, reading->wanted, standing->is_redefined,
								reading->sink, reading->arg);
	}
	else if (result->overlay != NULL)
	{
		reading->projected = MakeSingleTupleTableSlot(
			desc_project(plan_columns(standing->plan), reading->wanted->attnos),
			&TTSOpsVirtual);
		overlay_added(result->overlay, pass_on_wanted_columns, reading);
	}
	else if (reading->survey->is_current && may_remember())
		remember_current(reading->view);
}

/* ---- As the reader ---- */

FreshRead
fresh_read(Oid view, const RowsWanted *wanted, RowSink sink, void *arg)
{
	Reading reading = {view, wanted, sink, arg};
	bool was_read_only = XactReadOnly;

	if (list_member_oid(current.views, view) && may_remember() &&
		snapshot_is_remembered())
		return reading.result;

	PG_TRY();
	{
		XactReadOnly = true;
		work_as_owner(view, read_as_owner, &reading);
	}
	PG_FINALLY();
	{
		XactReadOnly = was_read_only;
	}
	PG_END_TRY();
	return reading.result;
}
