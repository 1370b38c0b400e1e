/*
 * sift.c
 *		Ruling out, by one query, the changed rows that no trial of a replay could notice.
 *
 * Filters and inner joins only gain rows when their inputs do.  So we run those above a
 * scan over its changed rows, with each other table holding every row that it ever has.
 * A row that leads to no result there leads to none in any trial.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "delta/feed.h"

static bool
is_monotone(const DeltaOp *op)
{
	return op->fence == FENCE_NONE && op->readings == NIL && op->recalls == NIL &&
		   (operator_is_join(op, JOIN_INNER) ||
			(operator_is_map(op) && list_length(op->inputs) == 1));
}

/* Can we have every row that the operator ever has, in memory if need be? */
static bool
is_foreseeable(const Replay *replay, DeltaOp *op)
{
	TableScan *scan = operator_as_scan(op);
	ListCell *cell;

	check_stack_depth();
	if (scan != NULL)
	{
		Bag *rows = scan->input ? replay_feed(replay, scan->relid)->announced : NULL;

		return rows != NULL && rows->bytes <= (int64) maintenance_work_mem * 1024 / 4;
	}
	foreach(cell, op->inputs)
		if (!is_foreseeable(replay, lfirst(cell)))
			return false;
	return is_monotone(op);
}

/* The one operator that reads this one, or NULL. */
static DeltaOp *
sole_reader(const Replay *replay, const DeltaOp *op)
{
	ListCell *cell;

	foreach(cell, op->readers == 1 ? replay->plan->detail->operators : NIL)
		if (list_member_ptr(((DeltaOp *) lfirst(cell))->inputs, op))
			return lfirst(cell);
	return NULL;
}

/* The highest operator that can sift the scan's rows; the scan itself if none. */
static DeltaOp *
sieve_above(const Replay *replay, TableScan *scan)
{
	DeltaOp *sieve = &scan->op;
	DeltaOp *above;
	ListCell *cell;

	for (DeltaOp *op = sieve; (above = sole_reader(replay, op)) && is_monotone(above);
		 op = above)
	{
		foreach(cell, above->inputs)
			if (lfirst(cell) != op && !is_foreseeable(replay, lfirst(cell)))
				return sieve;
		if (above->quals != NIL)
			sieve = above;
	}
	return sieve;
}

bool
replay_expect(Replay *replay, Oid relid)
{
	Feed *feed = replay_feed(replay, relid);
	bool helps = list_length(replay->feeds) > 1;
	ListCell *cell;

	feed->announced = bag_create(replay->bags, feed->input->desc);
	foreach(cell, replay->conditions)
		helps |= !condition_is_readers(lfirst(cell));
	foreach(cell, feed->input->scans)
		helps |= sieve_above(replay, lfirst(cell)) != lfirst(cell);
	return helps;
}

void
replay_announce(Replay *replay, Oid relid, TupleTableSlot *row)
{
	Feed *feed = replay_feed(replay, relid);

	if (row_test_passes(feed->test, row))
		bag_add_columns(feed->announced, row, feed->input->attnos);
}

/* An evaluation in which the new rows of an input are the table's and those announced. */
static Evaluation *
begin_with_all_rows(Replay *replay)
{
	Evaluation *eval = replay_prepare(replay);
	ListCell *cell;

	foreach(cell, replay->feeds)
	{
		Feed *feed = lfirst(cell);
		Delta *lead = delta_create(eval->bags, feed->input->desc);

		if (feed->announced == NULL)
			continue;
		bag_add_all(lead->deleted, feed->announced);
		lead->deleted = bag_distinct(lead->deleted, key_whole_row(feed->input->desc));
		revision_of(eval, change_of(eval, feed->input))->leads[VERSION_NEW] = lead;
	}
	return eval;
}

static bool
is_too_large(const Ledger *relevant)
{
	return ledger_bytes(relevant) > (int64) maintenance_work_mem * 1024;
}

static void
note_relevant(TupleTableSlot *row, void *relevant)
{
	if (!is_too_large(relevant))
		ledger_add(relevant, row, NIL, 1);
}

/* The announced rows of a scan that pass its sieve; NULL if there is no telling. */
static Ledger *
sift_scan(Replay *replay, Evaluation *eval, TableScan *scan)
{
	Delta *lead = revision_of(eval, change_of(eval, scan->input))->leads[VERSION_NEW];
	DeltaOp *rows = constant_create(scan_delta(eval, scan, lead)->deleted);
	DeltaOp *sieve = sieve_above(replay, scan);
	Select *select = select_statement(eval);
	Ledger *relevant;
	Rows result;

	if (sieve == &scan->op && findings_of(eval, sieve)->conditions == NIL)
		return NULL;
	select->tap = rows;
	result = operator_emit(operator_replace(sieve, &scan->op, rows), select, VERSION_NEW);
	if (select->tapped == NIL)
		return NULL;
	result.columns = select->tapped;
	select_finish(select, result);
	relevant = ledger_create(scan->op.desc);
	run_select(select, note_relevant, relevant);
	return is_too_large(relevant) ? NULL : relevant;
}

static List *
sift_feed(Replay *replay, Evaluation *eval, const Feed *feed)
{
	List *relevant = NIL;
	ListCell *cell;

	foreach(cell, feed->input->scans)
	{
		relevant = lappend(relevant, sift_scan(replay, eval, lfirst(cell)));
		if (llast(relevant) == NULL)
			return NIL;
	}
	return relevant;
}

void
replay_sift(Replay *replay)
{
	Evaluation *eval = begin_with_all_rows(replay);
	ListCell *cell;

	foreach(cell, replay->feeds)
	{
		Feed *feed = lfirst(cell);

		if (feed->announced != NULL && feed->announced->count > 0)
			feed->relevant = sift_feed(replay, eval, feed);
	}
	evaluation_end(eval);
}

void
replay_end_sifting(Replay *replay)
{
	bag_pool_end(replay->bags);
}
