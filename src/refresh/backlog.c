/*
 * backlog.c
 *		What a view lacks, and since when.
 *
 * A change to a table is missing from a view if it lies in the table's log past the
 * view's position; or if an upstream view lacks it; or if that view has taken it in,
 * by a refresh that this one has not caught up with.  Nothing here waits for a refresh.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "refresh/pipeline.h"

typedef struct KnownBacklog
{
	Oid view;
	Backlog backlog;
} KnownBacklog;

static TimestampTz
earlier(TimestampTz a, TimestampTz b)
{
	return Min(a, b);
}

/*
 * The backlog in one input.  The rows in a view's log are as old as the changes that
 * caused them, so we follow its first refresh that "since" has not seen to its inputs.
 */
static Backlog
input_backlog(Oid relid, const LogPosition *since, Snapshot snapshot)
{
	Backlog backlog = changelog_backlog(relid, since, snapshot);
	PastRefresh *cause;
	ListCell *cell;

	check_stack_depth();
	if (backlog.changes == 0 || get_rel_relkind(relid) != RELKIND_MATVIEW)
		return backlog;
	cause = refresh_history_first_unseen(relid, since, snapshot);
	foreach(cell, cause ? cause->inputs : NIL)
		backlog.oldest = earlier(
			backlog.oldest,
			input_backlog(lfirst_oid(cell), cause->inputs_since, snapshot).oldest);
	return backlog;
}

/* With no position to go by, all that we know is when the view was last complete. */
static Backlog
measure(const ViewState *state, Snapshot snapshot, List **known)
{
	List *inputs;
	LogPosition *position = reader_peek(state->view, snapshot, &inputs);
	TimestampTz complete_until = view_data_as_of(state);
	Backlog total = {0, DT_NOEND};
	ListCell *cell;

	if (position == NULL || state->obstacle != NULL)
		return (Backlog){-1, complete_until};
	foreach(cell, inputs)
	{
		Oid input = lfirst_oid(cell);
		Backlog own = input_backlog(input, position, snapshot);

		total.changes =
			total.changes < 0 || own.changes < 0 ? -1 : total.changes + own.changes;
		total.oldest = earlier(total.oldest, own.oldest);
		if (get_rel_relkind(input) == RELKIND_MATVIEW)
			total.oldest =
				earlier(total.oldest, view_backlog(input, snapshot, known).oldest);
	}
	total.oldest = Max(total.oldest, complete_until);
	return total;
}

/*
 * The changes in the logs of the view's own inputs, and the time of the oldest change
 * that it lacks anywhere upstream.  "known" starts as NIL, and saves work between calls.
 */
Backlog
view_backlog(Oid view, Snapshot snapshot, List **known)
{
	KnownBacklog *entry;
	ViewState *state;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, *known)
		if (((KnownBacklog *) lfirst(cell))->view == view)
			return ((KnownBacklog *) lfirst(cell))->backlog;

	entry = palloc(sizeof(KnownBacklog));
	*entry = (KnownBacklog){view, {0, DT_NOEND}};
	*known = lappend(*known, entry);
	if ((state = view_state_fetch(view, snapshot)) != NULL)
		entry->backlog = measure(state, snapshot, known);
	return entry->backlog;
}
