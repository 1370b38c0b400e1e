/*
 * incremental.c
 *		Refreshing a view from the changes in its inputs' logs.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "refresh/internal.h"

static void
apply_change(Target *view, const ViewChange *change)
{
	ListCell *cell;

	if (change->delta != NULL)
	{
		target_apply(view, change->delta);
		return;
	}
	foreach(cell, change->patches)
		target_patch(view, ((Patch *) lfirst(cell))->rows,
					 ((Patch *) lfirst(cell))->attnos);
	if (change->keys->count > 0)
		target_replace(view, change->keys, change->rows);
}

/* Returns false, with a reason, if it would rather do nothing. */
static bool
catch_up(Refresh *refresh, const List *changed)
{
	ViewPlan *plan = refresh->plan;
	Constraints keys = plan_constraints(plan, refresh->state->constraints);
	ViewChange *change;
	Target *view;

	plan_begin(plan, refresh->state->clock);
	progress_enter(PHASE_READING);
	refresh->reason = strategy_read_changes(refresh, changed);
	if (refresh->reason != NULL)
		return false;

	progress_enter(PHASE_DERIVING);
	locator_ensure(refresh->view, plan_key(plan));
	view = target_open(refresh->view, plan_key(plan), NULL);
	change =
		plan_derive(plan, keys.all_hold && keys.all_held, target_unique_columns(view));
	progress_enter(PHASE_APPLYING);
	apply_change(view, change);
	refresh->written = target_close(view);

	refresh->action = ACTION_INCREMENTAL;
	if (change->recomputed_whole != NULL)
	{
		refresh->action = ACTION_FULL;
		refresh->reason = psprintf("recomputed whole by: %s", change->recomputed_whole);
	}
	else if (changed == NIL && !change->changed_state &&
			 refresh->written.inserted + refresh->written.deleted == 0)
		refresh->action = ACTION_NOOP;
	return true;
}

typedef struct CatchUp
{
	Refresh *refresh;
	const List *changed;
	bool done;
} CatchUp;

static void
run_catch_up(void *arg)
{
	CatchUp *work = arg;

	bags_begin();
	work->done = catch_up(work->refresh, work->changed);
	bags_end();
}

/* Could one of the view's own expressions have raised it? */
static bool
is_evaluation_error(int sqlstate)
{
	return ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_DATA_EXCEPTION ||
		   ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_PLPGSQL_ERROR ||
		   sqlstate == ERRCODE_CARDINALITY_VIOLATION ||
		   sqlstate == ERRCODE_CHECK_VIOLATION;
}

/*
 * A delta can evaluate an expression on a row that the query's own plan would have
 * filtered out first.  Whether that fails the refresh is for the query itself to say,
 * so we undo our work and leave it to a full refresh.
 */
static bool
try_to_catch_up(Refresh *refresh, const List *changed)
{
	CatchUp work = {refresh, changed, false};
	ErrorData *error = attempt(run_catch_up, &work);

	if (error == NULL)
		return work.done;
	if (!is_evaluation_error(error->sqlerrcode))
		ReThrowError(error);
	refresh->reason =
		psprintf("the delta raised SQLSTATE %s", unpack_sql_state(error->sqlerrcode));
	return false;
}

/* Returns false, with a reason and nothing changed, if the view must be recomputed. */
bool
refresh_incrementally(Refresh *refresh)
{
	List *changed = NIL;

	refresh->reason = strategy_forbids_delta(refresh);
	if (refresh->reason == NULL)
		refresh->reason = strategy_survey_logs(refresh, &changed);
	if (refresh->reason != NULL)
		return false;

	if (changed == NIL && !refresh->plan->reads_clock)
	{
		refresh->action = ACTION_NOOP;
		return true;
	}
	plan_attach_state(refresh->plan, refresh->state->state_tables);
	return try_to_catch_up(refresh, changed);
}
