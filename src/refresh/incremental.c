/*
 * incremental.c
 *		Refreshing a view from the changes in its inputs' logs.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "delta/query/parsing.h"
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

/* Returns 0, or the SQLSTATE that an expression raised; then the action is undone. */
static int
try_to_evaluate(void (*action)(void *), void *arg)
{
	ErrorData *error = attempt(action, arg);

	if (error != NULL && obstacle_in_rows(error->sqlerrcode) == NULL)
		ReThrowError(error);
	return error != NULL ? error->sqlerrcode : 0;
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
	int sqlstate = try_to_evaluate(run_catch_up, &work);

	if (sqlstate == 0)
		return work.done;
	refresh->reason =
		psprintf("the delta raised SQLSTATE %s", unpack_sql_state(sqlstate));
	return false;
}

static void
check_texts(void *plan)
{
	plan_check_texts(plan);
}

/* Rows from before we kept a record were not checked for text that reads the clock. */
static const char *
environment_forbids_delta(ViewPlan *plan, EnvironmentChange change)
{
	if (change == ENVIRONMENT_CHANGED)
		return "a function, collation, file or setting under the view has changed";
	if (change == ENVIRONMENT_FIRST_SEEN && plan->parses_times &&
		try_to_evaluate(check_texts, plan) == ERRCODE_TEXT_READS_CLOCK)
		return obstacle_in_rows(ERRCODE_TEXT_READS_CLOCK);
	return NULL;
}

/* Returns false, with a reason and nothing changed, if the view must be recomputed. */
bool
refresh_incrementally(Refresh *refresh)
{
	EnvironmentChange environment =
		refresh->plan->obstacle ? ENVIRONMENT_SAME : environment_record(refresh->plan);
	List *changed = NIL;

	refresh->reason = strategy_forbids_delta(refresh);
	if (refresh->reason == NULL)
		refresh->reason = environment_forbids_delta(refresh->plan, environment);

	/* Recomputing into the same state would reuse the results of a temporal join. */
	if (environment == ENVIRONMENT_CHANGED && refresh->plan->reads_past)
		refresh->state->fingerprint = 0;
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
