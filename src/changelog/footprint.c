/*
 * footprint.c
 *		Finding the logs of a past transaction, and the packs of a period.
 *
 * Each log is pruned by itself.  So that a transaction is not mistaken for the part of it
 * that is left, its rows in "commits" say how many tables it wrote, if more than one.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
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

static List *
commits_of(FullTransactionId xid, Snapshot snapshot)
{
	ScanKeyData key;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_XID8EQ, FullTransactionIdGetDatum(xid));
	return catalog_select(catalog_relation("commits"), catalog_relation("commits_by_xid"),
						  &key, 1, snapshot);
}

Footprint
footprint_of(FullTransactionId xid, Snapshot snapshot)
{
	Relation commits = table_open(catalog_relation("commits"), AccessShareLock);
	Footprint footprint = {NIL, DT_NOEND};
	List *tuples = commits_of(xid, snapshot);
	int left = count_tables(tuples);
	ListCell *cell;

	foreach(cell, tuples)
	{
		CommitRow *row = ROW_OF(CommitRow, lfirst(cell));
		bool isnull;
		Datum written =
			heap_getattr(lfirst(cell), COMMIT_TABLES, RelationGetDescr(commits), &isnull);

		footprint.relids = list_append_unique_oid(footprint.relids, row->relid);
		footprint.time = row->committed_at;
		if (!isnull)
			footprint.tables = Max(footprint.tables, DatumGetInt32(written));
	}
	footprint.is_partial = footprint.tables > left;
	table_close(commits, NoLock);
	list_sort(footprint.relids, list_oid_cmp);
	return footprint;
}

/* ---- Transactions that erasing has damaged ---- */

struct Damage
{
	Oid relid;
	HTAB *losses;
	FullTransactionId inserter; /* of the latest insertion that stays */
};

typedef struct Loss
{
	FullTransactionId xid;
	int64 sum; /* of the signs that are gone */
	bool still_inserts;
} Loss;

Damage *
damage_begin(Oid relid)
{
	Damage *damage = palloc(sizeof(Damage));
	HASHCTL control = {.keysize = sizeof(FullTransactionId),
					   .entrysize = sizeof(Loss),
					   .hcxt = CurrentMemoryContext};

	*damage = (Damage){relid, hash_create("protonbase erased changes", 64, &control,
										  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	return damage;
}

void
damage_note(Damage *damage, FullTransactionId xid, int sign, bool is_erased)
{
	bool found;
	Loss *loss =
		hash_search(damage->losses, &xid, is_erased ? HASH_ENTER : HASH_FIND, &found);

	if (!is_erased && sign > 0)
		damage->inserter = xid;
	if (loss == NULL)
		return;
	loss->sum = (found ? loss->sum : 0) + (is_erased ? sign : 0);
	loss->still_inserts = FullTransactionIdEquals(damage->inserter, xid);
}

void
damage_note_return(Damage *damage, FullTransactionId xid, int64 insertions)
{
	Loss *loss = hash_search(damage->losses, &xid, HASH_FIND, NULL);

	if (loss != NULL)
		*loss = (Loss){xid, loss->sum - insertions, true};
}

/* It is as if it had written one more table than any history has. */
static void
make_partial(Relation commits, FullTransactionId xid, Oid relid)
{
	List *tuples = commits_of(xid, NULL);
	Datum count = Int32GetDatum(count_tables(tuples) + 1);
	ListCell *cell;

	foreach(cell, tuples)
		if (ROW_OF(CommitRow, lfirst(cell))->relid == relid)
			CatalogTupleUpdate(commits, &((HeapTuple) lfirst(cell))->t_self,
							   heap_modify_tuple_by_cols(
								   lfirst(cell), RelationGetDescr(commits), 1,
								   (int[]){COMMIT_TABLES}, &count, (bool[]){false}));
}

void
damage_end(Damage *damage)
{
	Relation commits = table_open(catalog_relation("commits"), RowExclusiveLock);
	bool is_table = get_rel_relkind(damage->relid) != RELKIND_MATVIEW;
	HASH_SEQ_STATUS scan;
	Loss *loss;

	hash_seq_init(&scan, damage->losses);
	while ((loss = hash_seq_search(&scan)) != NULL)
		if (is_table && loss->sum < 0 && loss->still_inserts)
			make_partial(commits, loss->xid, damage->relid);
	hash_destroy(damage->losses);
	table_close(commits, NoLock);
	CommandCounterIncrement();
}

/* ---- Periods ---- */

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
