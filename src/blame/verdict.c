/*
 * verdict.c
 *		Which of the suspects changed the chosen rows.
 *
 * Transactions are undone from the latest back.  One is to blame if the rows differ
 * before and after it.  Among its changes, these are:
 *
 *		1. each without which the transaction would have left other rows;
 *		2. if those do not give its rows, also each other that is enough to complete them;
 *		3. if none is, each other that makes any difference beside them;
 *		4. and if that is still no change at all, every one.
 *
 * The second rule finds rows that tie for a maximum.  A failure of the query counts as a
 * difference.
 */
#include "postgres.h"

#include "blame/internal.h"

static void
blame_all(const List *suspects)
{
	ListCell *cell;

	foreach(cell, suspects)
		((Suspect *) lfirst(cell))->is_blamed = true;
}

static Finding
try_one(Inquiry *inquiry, Suspect *suspect, Direction direction)
{
	List *alone = list_make1(suspect);
	Finding finding = trial_suppose(inquiry, alone, direction);

	list_free(alone);
	return finding;
}

/*
 * Those that the second or else the third rule blames.  They have just been undone; with
 * "from_end", by a trial that began where the transaction ended.
 */
static List *
find_helpers(Inquiry *inquiry, const List *others, bool from_end)
{
	List *enough = NIL;
	List *effective = NIL;
	ListCell *cell;

	ledger_clear(inquiry->shortfall);
	ledger_add_all(inquiry->shortfall, inquiry->effect, 1);
	foreach(cell, others)
	{
		Finding finding = try_one(inquiry, lfirst(cell), REDO);

		if (finding == ROWS_SAME)
			continue;
		effective = lappend(effective, lfirst(cell));
		if (from_end && finding == ROWS_DIFFER &&
			ledger_cancels(inquiry->effect, inquiry->shortfall))
			enough = lappend(enough, lfirst(cell));
	}
	return enough != NIL ? enough : effective;
}

/* The rules above, for a transaction that is to blame.  It is undone afterwards. */
static void
judge_changes(Inquiry *inquiry, const List *suspects, bool query_works)
{
	List *needed = NIL;
	List *others = NIL;
	List *helpers = NIL;
	Finding without_others;
	ListCell *cell;

	foreach(cell, suspects)
		if (query_works && try_one(inquiry, lfirst(cell), UNDO) != ROWS_SAME)
			needed = lappend(needed, lfirst(cell));
		else
			others = lappend(others, lfirst(cell));

	without_others = trial_undo(inquiry, others);
	if (without_others == QUERY_FAILS)
		helpers = others;
	else if (without_others == ROWS_DIFFER || !query_works)
		helpers = find_helpers(inquiry, others, query_works);
	blame_all(needed);
	blame_all(needed == NIL && helpers == NIL ? suspects : helpers);
	trial_undo_later(needed);
}

/* Judge the changes of the latest transaction that is not undone yet, and undo them. */
static void
judge_transaction(Inquiry *inquiry, const List *suspects)
{
	bool query_works = trial_undo(inquiry, NIL) != QUERY_FAILS;

	if (list_length(suspects) == 1)
	{
		if (trial_undo(inquiry, suspects) != ROWS_SAME || !query_works)
			blame_all(suspects);
	}
	else if (query_works && trial_suppose(inquiry, suspects, UNDO) == ROWS_SAME)
		trial_undo_later(suspects);
	else
		judge_changes(inquiry, suspects, query_works);
}

static Suspect *
suspect_at(const Inquiry *inquiry, int position)
{
	return list_nth(inquiry->suspects, position);
}

void
verdicts_reach(Inquiry *inquiry)
{
	for (int last = list_length(inquiry->suspects) - 1; last >= 0;)
	{
		TimestampTz time = suspect_at(inquiry, last)->time;
		List *applied = NIL;
		List *pending = NIL;

		for (; last >= 0 && suspect_at(inquiry, last)->time == time; last--)
		{
			List **kind = suspect_at(inquiry, last)->is_pending ? &pending : &applied;

			*kind = lappend(*kind, suspect_at(inquiry, last));
		}
		trial_undo_later(pending);
		if (applied != NIL)
			judge_transaction(inquiry, applied);
		list_free(applied);
		list_free(pending);
	}
}
