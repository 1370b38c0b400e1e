/*
 * trial.c
 *		Finding what some changes do to the chosen rows, through all the views between.
 *
 * Each view is evaluated as its own owner, and its delta is supposed in those that read
 * it.  The caller's condition then runs on the delta of the last, as the caller.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "blame/internal.h"
#include "catalog/attempt.h"
#include "fresh/fresh.h"
#include "rows/ledger.h"

typedef struct Attempt
{
	void (*action)(void *);
	void *arg;
	bool succeeded;
} Attempt;

/* One link's part in a trial. */
typedef struct Step
{
	const Inquiry *inquiry;
	Link *link;
	Ledger *delta;
} Step;

typedef void (*RowAdder)(Replay *replay, Oid relid, TupleTableSlot *row, int64 count);

static void
run_attempt(void *arg)
{
	Attempt *work = arg;
	ErrorData *error = attempt(work->action, work->arg);

	work->succeeded = error == NULL;
	if (error != NULL &&
		(error_is_transient(error->sqlerrcode) ||
		 error->sqlerrcode == ERRCODE_OVER_BUDGET ||
		 error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE ||
		 ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INTERNAL_ERROR))
		ReThrowError(error);
}

bool
try_as_owner(const Link *link, void (*action)(void *), void *arg)
{
	Attempt work = {action, arg};

	work_as_owner(link->view, run_attempt, &work);
	return work.succeeded;
}

/* ---- Through the views ---- */

static void
take_rows(Step *step, Bag *rows, int sign)
{
	foreach_row(scan, rows)
		if (!freeze_holds(step->link->freeze, scan.row))
			ledger_add(step->delta, scan.row, NIL, sign);
}

static void
evaluate(void *arg)
{
	Step *step = arg;
	Evaluation *eval = replay_prepare(step->link->replay);
	Delta *delta;

	freeze_confine(step->link->freeze, eval);
	delta = replay_derive(step->link->replay, eval);
	take_rows(step, delta->inserted, 1);
	take_rows(step, delta->deleted, -1);
	evaluation_end(eval);
}

static void
pass_on(TupleTableSlot *row, int64 count, void *arg)
{
	Step *step = arg;
	ListCell *cell;

	foreach(cell, step->link->readers)
		replay_suppose(((Link *) lfirst(cell))->replay, step->link->view, row, count);
	if (step->link->readers == NIL && choice_includes(step->inquiry->choice, row))
		ledger_add(step->inquiry->effect, row, NIL, count);
}

static Finding
evaluate_links(const Inquiry *inquiry)
{
	Step step = {inquiry};
	ListCell *cell;

	ledger_clear(inquiry->effect);
	foreach(cell, inquiry->links)
	{
		step.link = lfirst(cell);
		if (replay_is_idle(step.link->replay))
			continue;
		step.delta = ledger_create(plan_columns(step.link->standing.plan));
		if (!try_as_owner(step.link, evaluate, &step))
			return QUERY_FAILS;
		ledger_visit(step.delta, pass_on, &step);
	}
	return ledger_is_empty(inquiry->effect) ? ROWS_SAME : ROWS_DIFFER;
}

/* ---- Trials ---- */

static void
add_changes(const List *suspects, Direction direction, RowAdder add)
{
	ListCell *cell;
	ListCell *reader;

	foreach(cell, suspects)
	{
		Suspect *suspect = lfirst(cell);
		Oid relid = RelationGetRelid(suspect->source->relation);

		foreach(reader, suspect->source->readers)
		{
			Replay *replay = ((Link *) lfirst(reader))->replay;

			if (suspect->before != NULL)
				add(replay, relid, suspect_row(suspect, suspect->before), -direction);
			if (suspect->after != NULL)
				add(replay, relid, suspect_row(suspect, suspect->after), direction);
		}
	}
}

static Finding
run_trial(const Inquiry *inquiry, bool keep)
{
	MemoryContext caller = MemoryContextSwitchTo(inquiry->trial_context);
	Finding finding = evaluate_links(inquiry);
	ListCell *cell;

	foreach(cell, inquiry->links)
		if (keep && finding != QUERY_FAILS)
			replay_keep(((Link *) lfirst(cell))->replay);
		else
			replay_forget(((Link *) lfirst(cell))->replay);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(inquiry->trial_context);
	return finding;
}

Finding
trial_suppose(Inquiry *inquiry, const List *suspects, Direction direction)
{
	add_changes(suspects, direction, replay_suppose);
	return run_trial(inquiry, false);
}

void
trial_undo_later(const List *suspects)
{
	add_changes(suspects, UNDO, replay_owe);
}

Finding
trial_undo(Inquiry *inquiry, const List *suspects)
{
	trial_undo_later(suspects);
	return run_trial(inquiry, true);
}
