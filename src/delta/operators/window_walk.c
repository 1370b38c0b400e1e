/*
 * window_walk.c
 *		Walking from each change in a window's order until the stored values hold again.
 *
 * A row is *changed* if it is new, or a running column of it differs from the stored one.
 * A gap counts as changed too.  A row is *affected* if a changed one is within its spans.
 * Affected rows go into slices, and the other rows within their spans into the margins:
 *
 *		.. | margin | affected | changed .. changed | affected | margin | ..
 *
 * A walk goes back from an edit for the first two, and then forward, taking in the edits
 * that it passes.  It stops at a row that is none of these, the *frontier*.  The next
 * walk never goes back past that, but joins the two slices, so no row is read twice.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "delta/operators/window.h"

typedef struct Walker
{
	const Window *window;
	const Order *order;
	Runner *runner;
	Slices *slices;

	Sorter *edits;
	TupleTableSlot *edit; /* the next one; NULL after the last */
	bool edit_is_gap;

	TupleTableSlot *row;	  /* the current one, with its new running columns */
	TupleTableSlot *previous; /* likewise; empty at the start of a partition */
	bool follows_peer;		  /* the current row has one before it */

	/* Not used while all rows are computed */
	Walk *walk;
	TupleTableSlot *start;	  /* the edit from which this walk began */
	TupleTableSlot *frontier; /* empty if there is none */
	bool follows_change;	  /* the latest row, or gap, is changed */
	Ruler affected_before;
	Ruler margin_before;
	Ruler affected_after;
	Ruler margin_after;
} Walker;

static void
next_edit(Walker *walker)
{
	int64 bucket;
	int64 tag = 0;

	walker->edit = sorter_next(walker->edits, &bucket, &tag);
	walker->edit_is_gap = tag == EDIT_IS_GAP;
}

static TupleTableSlot *
make_row(const Window *window)
{
	return MakeSingleTupleTableSlot(window->stage.desc, &TTSOpsVirtual);
}

static Walker
walker_begin(const Window *window, Sorter *edits, Slices *slices)
{
	Walker walker = {.window = window,
					 .order = window->stage.order,
					 .runner = runner_begin(window->running),
					 .slices = slices,
					 .edits = edits,
					 .row = make_row(window),
					 .previous = make_row(window)};

	next_edit(&walker);
	return walker;
}

static void
walker_end(Walker *walker)
{
	sorter_end(walker->edits);
	slices_end(walker->slices);
}

/* "other" may be NULL. */
static bool
is_peer(const Walker *walker, TupleTableSlot *row, TupleTableSlot *other)
{
	return other != NULL &&
		   order_compare(walker->order, walker->window->nclauses, row, other) == 0;
}

/* Give a new row its tie number, unless it brings one that puts it after "previous". */
static void
number_tie(const Walker *walker, TupleTableSlot *previous, TupleTableSlot *row)
{
	int position = walker->window->tie - 1;
	int64 tie = DatumGetInt64(row->tts_values[position]);
	int64 least = 0;

	if (walker->follows_peer &&
		order_compare(walker->order, order_clauses(walker->order) - 1, previous, row) ==
			0)
		least = DatumGetInt64(previous->tts_values[position]) + 1;
	row->tts_values[position] = Int64GetDatum(tie == LAST_PEER ? least : Max(tie, least));
}

/* Go on to this row.  Returns it with its new running columns, valid until the next. */
static TupleTableSlot *
advance(Walker *walker, TupleTableSlot *next, bool is_new)
{
	TupleTableSlot *previous = TTS_EMPTY(walker->previous) ? NULL : walker->previous;
	TupleTableSlot *row = ExecClearTuple(walker->row);
	int natts = row->tts_tupleDescriptor->natts;

	slot_getallattrs(next);
	memcpy(row->tts_values, next->tts_values, natts * sizeof(Datum));
	memcpy(row->tts_isnull, next->tts_isnull, natts * sizeof(bool));
	ExecStoreVirtualTuple(row);
	walker->follows_peer = is_peer(walker, row, previous);
	if (is_new)
		number_tie(walker, previous, row);
	runner_step(walker->runner, previous, walker->follows_peer, row);
	ExecMaterializeSlot(row);
	walker->row = walker->previous;
	walker->previous = row;
	return row;
}

/* Add the current row, an insert, and go on.  "stored" is the next such row, or NULL. */
static void
add_new_row(Walker *walker, TupleTableSlot *row, TupleTableSlot *stored)
{
	next_edit(walker);
	if (walker->window->at_last_peer != NIL && !walker->follows_peer &&
		!is_peer(walker, row, walker->edit) && !is_peer(walker, row, stored))
		slices_add_alone(walker->slices, row);
	else
		slices_add(walker->slices, row, NULL);
}

void
window_compute(Evaluation *eval, Stage *stage, RowSink sink, void *arg)
{
	Window *window = (Window *) stage;
	Walker walker = walker_begin(window, window_all_edits(eval, window),
								 slices_begin(eval, window, NULL, sink, arg));

	while (walker.edit != NULL)
	{
		if (!TTS_EMPTY(walker.previous) &&
			order_compare(walker.order, 0, walker.previous, walker.edit) != 0)
		{
			ExecClearTuple(walker.previous);
			slices_cut(walker.slices);
		}
		add_new_row(&walker, advance(&walker, walker.edit, true), NULL);
	}
	walker_end(&walker);
}

static bool
comes_after(const Walker *walker, TupleTableSlot *a, TupleTableSlot *b)
{
	return order_compare(walker->order, order_clauses(walker->order), a, b) > 0;
}

/*
 * Gather the rows before the next edit that it affects, and their margin.  That has one
 * row more than the span, for a frame that ends just beyond a range.
 */
static void
walk_back(Walker *walker)
{
	TupleTableSlot *stored;
	bool within = true;

	ExecClearTuple(walker->previous);
	ruler_set(&walker->affected_before, walker->edit);
	ruler_set(&walker->margin_before, walker->edit);
	walk_seek(walker->walk, walker->edit, order_clauses(walker->order), WALK_BEFORE);
	while ((stored = walk_next(walker->walk)) != NULL)
	{
		if (TTS_EMPTY(walker->previous))
			ExecCopySlot(walker->previous, stored);
		if (!TTS_EMPTY(walker->frontier) &&
			!comes_after(walker, stored, walker->frontier))
		{
			slices_join(walker->slices);
			return;
		}
		within = within && ruler_reaches(&walker->affected_before, stored);
		slices_hold(walker->slices, stored, within ? HELD_WITHIN : HELD_BEFORE);
		if (within)
			ruler_set(&walker->margin_before, stored);
		else if (!ruler_reaches(&walker->margin_before, stored))
			break;
	}
	slices_cut(walker->slices);
}

/*
 * Place a row, or a gap, relative to the latest change.  Returns whether it is affected.
 * A frame that ends before a range depends on the first row beyond it, so distances are
 * then measured from the row after a changed one too.
 */
static bool
is_affected(Walker *walker, TupleTableSlot *row, bool is_changed)
{
	bool is_origin =
		is_changed || (walker->follows_change && walker->window->behind.ranges != NIL);

	walker->follows_change = is_changed;
	if (is_origin)
		ruler_set(&walker->affected_after, row);
	else if (!ruler_reaches(&walker->affected_after, row))
		return false;
	ruler_set(&walker->margin_after, row);
	slices_join(walker->slices);
	return true;
}

static void
take_edit(Walker *walker, TupleTableSlot *stored)
{
	TupleTableSlot *row =
		walker->edit_is_gap ? walker->edit : advance(walker, walker->edit, true);

	is_affected(walker, row, true);
	if (walker->edit_is_gap)
		next_edit(walker);
	else
		add_new_row(walker, row, stored);
}

/* Returns false if the row is the frontier. */
static bool
take_stored(Walker *walker, TupleTableSlot *stored)
{
	const Key *running = walker->window->running_columns;
	TupleTableSlot *row = advance(walker, stored, false);

	if (is_affected(walker, row, !key_match(running, row, running, stored)))
	{
		slices_add(walker->slices, row, stored);
		return true;
	}
	slices_hold(walker->slices, stored, HELD_AFTER);
	return ruler_reaches(&walker->margin_after, row);
}

/* Is the next edit in this partition, and before "stored" if there is such a row? */
static bool
edit_is_due(const Walker *walker, TupleTableSlot *stored)
{
	if (walker->edit == NULL)
		return false;
	return stored != NULL ?
			   comes_after(walker, stored, walker->edit) :
			   order_compare(walker->order, 0, walker->start, walker->edit) == 0;
}

static void
walk_forward(Walker *walker)
{
	TupleTableSlot *stored;

	ExecCopySlot(walker->start, walker->edit);
	walk_seek(walker->walk, walker->edit, order_clauses(walker->order), WALK_AFTER);
	do
	{
		stored = walk_next(walker->walk);
		while (edit_is_due(walker, stored))
			take_edit(walker, stored);
	} while (stored != NULL && take_stored(walker, stored));

	if (stored != NULL)
		ExecCopySlot(walker->frontier, stored);
	else
		ExecClearTuple(walker->frontier);
}

void
window_maintain(Evaluation *eval, Stage *stage, Target *state)
{
	const Window *window = (Window *) stage;
	Walker walker = walker_begin(window, window_edits(eval, window, state),
								 slices_begin(eval, window, state, NULL, NULL));

	walker.walk = walk_open(state, stage->order);
	walker.start = make_row(window);
	walker.frontier = make_row(window);
	ruler_init(&walker.affected_before, stage, window->nclauses, &window->ahead, false);
	ruler_init(&walker.margin_before, stage, window->nclauses, &window->behind, true);
	ruler_init(&walker.affected_after, stage, window->nclauses, &window->behind, false);
	ruler_init(&walker.margin_after, stage, window->nclauses, &window->ahead, true);

	if (walker.edit != NULL && window_reads_partition(window) &&
		stage->order->key->ncolumns == 0)
		change_of(eval, stage)->recomputed_whole = true;
	while (walker.edit != NULL)
	{
		walk_back(&walker);
		walk_forward(&walker);
	}
	walker_end(&walker);
}
