/*
 * batch.c
 *		Refreshing several views from one snapshot.
 *
 * A batch takes all its refresh locks first, in order of OID, so that batches which
 * overlap queue and never deadlock.  It then prepares every view, takes the snapshot,
 * and runs the refreshes in the order given.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "refresh/pipeline.h"

typedef struct Batch
{
	bool record_noop;
	bool tolerant;		/* a view that fails is left out, with a warning */
	List *left_out;		/* in the context of the batch */
	List *without_logs; /* likewise; see refresh_prepare() */
	MemoryContext context;
	bool has_own_writes; /* which may yet be rolled back */
	TimestampTz as_of;
	TimestampTz started_at;
	RefreshOutcome outcome;

	/* The step in hand */
	void (*step)(struct Batch *batch);
	Oid view;
} Batch;

static void
lock_view(Batch *batch)
{
	refresh_lock(batch->view);
}

static void
prepare_view(Batch *batch)
{
	if (!refresh_prepare(batch->view))
	{
		MemoryContext step = MemoryContextSwitchTo(batch->context);

		batch->without_logs = lappend_oid(batch->without_logs, batch->view);
		MemoryContextSwitchTo(step);
	}
}

/* Going on without a view upstream would mix two moments. */
static void
check_upstream(const Batch *batch)
{
	ListCell *cell;

	foreach(cell, batch->left_out ? graph_upstream(batch->view) : NIL)
		if (list_member_oid(batch->left_out, lfirst_oid(cell)))
			ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
							errmsg("upstream view \"%s\" could not be refreshed",
								   get_rel_name(lfirst_oid(cell))),
							errhint("Its last_error in protonbase.views says why.")));
}

static void
run_view(Batch *batch)
{
	Refresh refresh = {.view = batch->view,
					   .without_logs = list_member_oid(batch->without_logs, batch->view),
					   .started_at = batch->started_at};

	check_upstream(batch);
	refresh_run(&refresh, batch->as_of, batch->record_noop);
	activity_note_success(batch->view);
	if (!batch->record_noop && refresh.action == ACTION_NOOP && !batch->has_own_writes)
		activity_confirm(refresh.state, through_upstream(refresh.plan, batch->as_of));

	batch->outcome.rows_inserted += refresh.written.inserted;
	batch->outcome.did_work |= refresh.action != ACTION_NOOP;
	batch->started_at = GetCurrentTimestamp();
}

/* Take the step in hand where protonbase.views shows it, and how it failed. */
static void
take_step(void *arg)
{
	Batch *batch = arg;
	MemoryContext context = CurrentMemoryContext;

	progress_begin(batch->view,
				   batch->step == lock_view ? PHASE_QUEUED : PHASE_PREPARING);
	PG_TRY();
	{
		batch->step(batch);
	}
	PG_CATCH();
	{
		progress_end();
		MemoryContextSwitchTo(context);
		activity_note_error(batch->view, CopyErrorData());
		PG_RE_THROW();
	}
	PG_END_TRY();
	progress_end();
}

/* Returns false if the step failed.  A view that was dropped meanwhile is no news. */
static bool
tolerate_step(Batch *batch)
{
	ErrorData *error = attempt(take_step, batch);

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (error != NULL && is_managed(batch->view))
		ereport(WARNING, (errcode(error->sqlerrcode),
						  errmsg("could not refresh materialized view \"%s\": %s",
								 get_rel_name(batch->view), error->message),
						  error->detail ? errdetail_internal("%s", error->detail) : 0,
						  error->hint ? errhint("%s", error->hint) : 0));
	return error == NULL;
}

static void
for_each_view(Batch *batch, const List *views, void (*step)(Batch *))
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "protonbase refresh", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	batch->step = step;
	foreach(cell, views)
	{
		MemoryContext caller;
		bool done = true;

		batch->view = lfirst_oid(cell);
		if (list_member_oid(batch->left_out, batch->view))
			continue;
		caller = MemoryContextSwitchTo(context);
		if (batch->tolerant)
			done = tolerate_step(batch);
		else
			take_step(batch);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
		if (!done)
			batch->left_out = lappend_oid(batch->left_out, batch->view);
	}
	MemoryContextDelete(context);
}

/* Our commit will need the locks of the views that watch these. */
static void
lock_views(Batch *batch, const List *views)
{
	List *sorted = list_concat_unique_oid(on_commit_views(views), views);

	list_sort(sorted, list_oid_cmp);
	for_each_view(batch, sorted, lock_view);
}

void
refresh_lock_views(const List *views)
{
	lock_views(&(Batch){0}, views);
}

/* An instant such that the snapshot taken next sees all that committed before it. */
static TimestampTz
settled_instant(void)
{
	TimestampTz instant;

	if (IsolationUsesXactSnapshot())
		return GetCurrentTransactionStartTimestamp();
	instant = history_now();
	history_settle(instant);
	return instant;
}

static RefreshOutcome
run_batch(Batch *batch, const List *views)
{
	batch->context = CurrentMemoryContext;
	batch->started_at = GetCurrentTimestamp();
	batch->has_own_writes = TransactionIdIsValid(GetTopTransactionIdIfAny());
	lock_views(batch, views);
	if (postpone_refresh(views))
		return batch->outcome;
	for_each_view(batch, views, prepare_view);
	batch->as_of = settled_instant();
	PushCopiedSnapshot(GetTransactionSnapshot());
	for_each_view(batch, views, run_view);
	PopActiveSnapshot();
	return batch->outcome;
}

RefreshOutcome
refresh_views(const List *views, bool record_noop)
{
	return run_batch(&(Batch){.record_noop = record_noop}, views);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_refresh);
Datum
protonbase_refresh(PG_FUNCTION_ARGS)
{
	Oid view = PG_GETARG_OID(0);
	List *views;
	ListCell *cell;

	managed_state(view);
	views = PG_GETARG_BOOL(1) ? graph_closure(view) : list_make1_oid(view);
	foreach(cell, views)
		refresh_check_permission(lfirst_oid(cell));
	refresh_views(views, true);
	PG_RETURN_VOID();
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_refresh_all);
Datum
protonbase_refresh_all(PG_FUNCTION_ARGS)
{
	List *views = NIL;
	ListCell *cell;

	PreventCommandIfReadOnly("refresh_all()");
	PreventCommandIfParallelMode("refresh_all()");
	foreach(cell, view_state_fetch_all(NULL))
		if (role_may_refresh(GetUserId(), ((ViewState *) lfirst(cell))->view))
			views = lappend_oid(views, ((ViewState *) lfirst(cell))->view);
	list_sort(views, list_oid_cmp);
	run_batch(&(Batch){.record_noop = true, .tolerant = true}, graph_order(views));
	PG_RETURN_VOID();
}
