/*
 * difference.c
 *		Logging how a twin's rows differ from its view's.
 *
 * The view's rows count as null in the columns that it gains.  Rows that cannot have a
 * match on the other side are logged at once, and only the rest are sorted to be netted.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "lib/bloomfilter.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "redefine/internal.h"

typedef struct Difference
{
	const Twin *twin;
	Recast *recast;
	LogWriter *log;
	Key *image;
	Tally *tally;
	bloom_filter *hashes; /* of the twin's rows in the tally */
	bool has_candidates;
	TargetCounts counts;
} Difference;

static void
log_copies(Difference *difference, TupleTableSlot *row, int64 copies)
{
	int64 *count =
		copies > 0 ? &difference->counts.inserted : &difference->counts.deleted;

	for (int64 left = Max(copies, -copies); left > 0; left--, (*count)++)
		changelog_write(difference->log, row, copies > 0 ? +1 : -1);
}

static bool
has_new_value(const Twin *twin, TupleTableSlot *row)
{
	slot_getallattrs(row);
	for (int i = twin->after->natts - 1; i >= 0 && twin->sources[i] == 0; i--)
		if (!row->tts_isnull[i])
			return true;
	return false;
}

static void
take_new_row(TupleTableSlot *row, void *arg)
{
	Difference *difference = arg;
	uint32 hash;

	if (difference->log == NULL || has_new_value(difference->twin, row))
	{
		log_copies(difference, row, +1);
		return;
	}
	hash = key_hash(difference->image, row);
	bloom_add_element(difference->hashes, (unsigned char *) &hash, sizeof(hash));
	tally_add(difference->tally, row, +1);
	difference->has_candidates = true;
}

static bool
may_match(const Difference *difference, TupleTableSlot *row)
{
	uint32 hash = key_hash(difference->image, row);

	return !bloom_lacks_element(difference->hashes, (unsigned char *) &hash,
								sizeof(hash));
}

static void
take_old_row(TupleTableSlot *stored, void *arg)
{
	Difference *difference = arg;
	TupleTableSlot *row = recast_row(difference->recast, stored);

	if (difference->has_candidates && may_match(difference, row))
		tally_add(difference->tally, row, -1);
	else
		log_copies(difference, row, -1);
}

void
scan_rows(Oid relid, Snapshot snapshot, RowSink sink, void *arg)
{
	Relation relation = table_open(relid, NoLock);
	TupleTableSlot *row = table_slot_create(relation, NULL);
	TableScanDesc scan = table_beginscan(relation, snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		sink(row, arg);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_close(relation, NoLock);
}

TargetCounts
log_difference(const Twin *twin, Recast *recast, Snapshot snapshot)
{
	Relation relation = table_open(twin->relid, NoLock);
	Key *image = key_whole_row(twin->after);
	Difference difference = {twin,
							 recast,
							 changelog_writer_open(relation),
							 image,
							 tally_begin(twin->after, image),
							 bloom_create(Max((int64) relation->rd_rel->reltuples, 1),
										  maintenance_work_mem, 0)};
	TupleTableSlot *row;
	int64 copies;

	scan_rows(twin->relid, snapshot, take_new_row, &difference);
	scan_rows(twin->view, snapshot, take_old_row, &difference);
	while ((row = tally_next(difference.tally, &copies)) != NULL)
		log_copies(&difference, row, copies);
	bloom_free(difference.hashes);
	changelog_writer_close(difference.log);
	table_close(relation, NoLock);
	return difference.counts;
}
