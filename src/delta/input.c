/*
 * input.c
 *		Reading the change logs of a plan's inputs into their deltas.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "delta/detail.h"

/* So many log rows are always worth a delta: a thousand updates. */
#define SMALL_CHANGE 2000

/* So many are quick to read and net, and may turn out to be a small change. */
#define ALWAYS_READ (4 * SMALL_CHANGE)

typedef struct Reading
{
	ViewPlan *plan;
	const LogPosition *since;
	ChangesRead result;
	int64 kept;		/* rows in the deltas */
	int64 weigh_at; /* when next to compare with recomputing */
} Reading;

/* Passes on the rows of one log, less the updates that change no column of the input. */
typedef struct Sieve
{
	Input *input;
	Key *image;
	TupleTableSlot *row;
	TupleTableSlot *removed; /* the row before, if that was a removal; else empty */
} Sieve;

static Sieve
sieve_begin(Input *input)
{
	return (Sieve){input, key_whole_row(input->desc),
				   MakeSingleTupleTableSlot(input->desc, &TTSOpsVirtual),
				   MakeSingleTupleTableSlot(input->desc, &TTSOpsVirtual)};
}

static void
sieve_flush(Sieve *sieve)
{
	if (!TTS_EMPTY(sieve->removed))
		bag_add(sieve->input->delta->deleted, sieve->removed);
	ExecClearTuple(sieve->removed);
}

/* Returns the change in the number of rows that are kept. */
static int
sieve_add(Sieve *sieve, TupleTableSlot *logged, int sign)
{
	TupleTableSlot *row = ExecClearTuple(sieve->row);
	ListCell *cell;

	foreach(cell, sieve->input->attnos)
		row->tts_values[foreach_current_index(cell)] = slot_getattr(
			logged, lfirst_int(cell), &row->tts_isnull[foreach_current_index(cell)]);
	ExecStoreVirtualTuple(row);

	if (sign > 0 && !TTS_EMPTY(sieve->removed) &&
		key_match(sieve->image, sieve->removed, sieve->image, row))
	{
		ExecClearTuple(sieve->removed);
		return -1;
	}
	sieve_flush(sieve);
	if (sign > 0)
		bag_add(sieve->input->delta->inserted, row);
	else
		ExecCopySlot(sieve->removed, row);
	return 1;
}

/*
 * Reading all of a large change could cost more than recomputing does.  We take it that
 * the rest of the scan is like the "returned" rows that it began with.
 */
static bool
should_read_on(Reading *reading, Input *input, LogScan *scan, int64 returned)
{
	if (reading->kept <= reading->weigh_at)
		return true;
	reading->weigh_at += reading->weigh_at / 8;
	if (returned > SMALL_CHANGE)
		input->growth +=
			(double) changelog_scan_remaining(scan, returned) / (double) returned;
	reading->result.too_large = recomputing_is_cheaper(reading->plan, false);
	input->growth = 1;
	return !reading->result.too_large;
}

static void
read_input(Reading *reading, Input *input)
{
	Relation relation = table_open(input->relid, NoLock);
	Sieve sieve = sieve_begin(input);
	Bitmapset *columns = NULL;
	LogScan *scan;
	TupleTableSlot *row;
	int64 returned = 0;
	int sign;
	ListCell *cell;

	foreach(cell, input->attnos)
		columns = bms_add_member(columns, lfirst_int(cell));
	scan = changelog_scan_begin(relation, columns, reading->since, GetActiveSnapshot());
	while (should_read_on(reading, input, scan, returned) &&
		   (row = changelog_scan_next(scan, &sign)) != NULL)
	{
		progress_count_row();
		returned++;
		reading->kept += sieve_add(&sieve, row, sign);
	}
	sieve_flush(&sieve);
	reading->result.count += returned;
	reading->result.was_cut = changelog_scan_was_cut(scan);
	changelog_scan_end(scan);
	table_close(relation, NoLock);
}

/*
 * Read and net the logs of those inputs that are listed as "changed".  With "weigh", give
 * up if recomputing is cheaper.  The deltas are of no use after that, or after a cut.
 */
ChangesRead
plan_read_changes(ViewPlan *plan, const LogPosition *since, const List *changed,
				  bool weigh)
{
	Reading reading = {plan, since, .weigh_at = weigh ? ALWAYS_READ : PG_INT64_MAX};
	int64 netted = 0;
	ListCell *cell;

	foreach(cell, plan->detail->inputs)
	{
		Input *input = lfirst(cell);

		input->delta = delta_create(input->desc);
		input->growth = 1;
	}
	foreach(cell, plan->detail->inputs)
	{
		if (list_member_oid(changed, ((Input *) lfirst(cell))->relid))
			read_input(&reading, lfirst(cell));
		if (reading.result.was_cut || reading.result.too_large)
			return reading.result;
	}

	foreach(cell, plan->detail->inputs)
	{
		delta_net(((Input *) lfirst(cell))->delta);
		netted += delta_size(((Input *) lfirst(cell))->delta);
	}
	reading.result.too_large =
		weigh && netted > SMALL_CHANGE && recomputing_is_cheaper(plan, true);
	return reading.result;
}
