/*
 * footprint.c
 *		Finding the logs of a past transaction, and the packs of a period.
 *
 * Each log is pruned by itself.  So that a transaction is not mistaken for the part of it
 * that is left, its rows in "commits" say how many tables it wrote, if more than one.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/xid8.h"

#include "changelog/footprint.h"
#include "changelog/internal.h"

/* Searching a pack for a key costs a fraction of returning its rows. */
#define MAX_SEEKS_THROUGH_PACKS 4

static int
count_tables(const List *tuples)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, tuples)
		count +=
			get_rel_relkind(ROW_OF(CommitRow, lfirst(cell))->relid) != RELKIND_MATVIEW;
	return count;
}

void
footprint_record(Relation commits, List *tuples)
{
	TupleDesc desc = RelationGetDescr(commits);
	int count = list_length(tuples) > 1 ? count_tables(tuples) : 0;
	ListCell *cell;

	foreach(cell, count > 1 && desc->natts >= COMMIT_TABLES ? tuples : NIL)
		lfirst(cell) =
			heap_modify_tuple_by_cols(lfirst(cell), desc, 1, (int[]){COMMIT_TABLES},
									  (Datum[]){Int32GetDatum(count)}, (bool[]){false});
}

Footprint
footprint_of(FullTransactionId xid, Snapshot snapshot)
{
	Relation commits = table_open(catalog_relation("commits"), AccessShareLock);
	Footprint footprint = {NIL, DT_NOEND};
	ScanKeyData key;
	List *tuples;
	int left;
	ListCell *cell;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_XID8EQ, FullTransactionIdGetDatum(xid));
	tuples = catalog_select(RelationGetRelid(commits), catalog_relation("commits_by_xid"),
							&key, 1, snapshot);
	left = count_tables(tuples);
	foreach(cell, tuples)
	{
		CommitRow *row = ROW_OF(CommitRow, lfirst(cell));
		bool isnull;
		Datum written =
			heap_getattr(lfirst(cell), COMMIT_TABLES, RelationGetDescr(commits), &isnull);

		footprint.relids = list_append_unique_oid(footprint.relids, row->relid);
		footprint.time = row->committed_at;
		if (!isnull)
			footprint.tables = DatumGetInt32(written);
	}
	footprint.is_partial = footprint.tables > left;
	table_close(commits, NoLock);
	list_sort(footprint.relids, list_oid_cmp);
	return footprint;
}

bool
position_is_after(const LogPosition *position, FullTransactionId xid)
{
	return position_sees(position, xid, 0);
}

bool
seeks_are_cheaper(Oid relid, int64 seeks, TimestampTz after, Snapshot snapshot)
{
	Relation log =
		seeks > MAX_SEEKS_THROUGH_PACKS ? log_open(relid, AccessShareLock) : NULL;
	bool has_packs = false;
	LogCursor cursor;

	if (log == NULL)
		return true;
	cursor_open(&cursor, log, log_key_index(log), snapshot);
	cursor_seek_keyless(&cursor, InvalidFullTransactionId);
	while (!has_packs && cursor_next_stored(&cursor))
		if (commit_time_of(cursor.xid, snapshot) > after)
			has_packs = cursor.sign == SIGN_PACK;
		else
			cursor_seek_keyless(&cursor, cursor.xid);
	cursor_close(&cursor);
	table_close(log, NoLock);
	return !has_packs;
}
