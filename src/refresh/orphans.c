/*
 * orphans.c
 *		Erasing the past rows of a copy whose values its source no longer has.
 *
 * This needs no record of the rows that were erased from the source, whose history may be
 * shorter than the copy's.  Values that other rows share are not one person's, and stay.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "changelog/contents.h"
#include "changelog/redact.h"
#include "refresh/orphans.h"
#include "timetravel/timetravel.h"

/* Some columns of a relation, as rows of their own. */
typedef struct Projection
{
	List *attnums;
	Bag *rows;
} Projection;

typedef struct Orphans
{
	HashedRows *rows;
	Key *key;
	Key *key_in_copy;
	TupleTableSlot *slot;
} Orphans;

/* Nulls alone are the padding of an outer join, or a total. */
static void
add_projected(TupleTableSlot *row, void *arg)
{
	Projection *projection = arg;
	ListCell *cell;

	foreach(cell, projection->attnums)
		if (!slot_attisnull(row, lfirst_int(cell)))
		{
			bag_add_columns(projection->rows, row, projection->attnums);
			return;
		}
}

static void
add_present_rows(Projection *projection, Relation relation, Snapshot snapshot)
{
	Rewind *present;
	TupleTableSlot *row;

	if (!RelationIsScannable(relation))
		return;
	present = rewind_present(relation, snapshot);
	while ((row = rewind_next(present)) != NULL)
		add_projected(row, projection);
	rewind_end(present);
}

static Bag *
find_orphans(Projection *shown, Relation copy, Projection *held, Relation source)
{
	Snapshot latest;

	CommandCounterIncrement();
	latest = register_latest_snapshot();
	changelog_visit(copy, latest, add_projected, shown);
	if (shown->rows->count > 0)
	{
		changelog_visit(source, latest, add_projected, held);
		add_present_rows(held, source, latest);
	}
	UnregisterSnapshot(latest);
	return bag_minus(bag_distinct(shown->rows, key_whole_row(shown->rows->desc)),
					 held->rows);
}

static bool
is_orphan(TupleTableSlot *row, void *arg)
{
	Orphans *orphans = arg;

	for (HashedRow *entry =
			 hashed_find(orphans->rows, key_hash(orphans->key_in_copy, row));
		 entry != NULL; entry = entry->next)
		if (key_match(orphans->key_in_copy, row, orphans->key,
					  ExecStoreMinimalTuple(entry->row, orphans->slot, false)))
			return true;
	return false;
}

/* Values that left the source before its history began are orphans too. */
static void
warn_if_older(Relation copy, Relation source)
{
	if (history_last_loss(RelationGetRelid(copy), GetActiveSnapshot()) <
		history_last_loss(RelationGetRelid(source), GetActiveSnapshot()))
		ereport(
			WARNING,
			(errmsg("other rows may have been erased from the history of \"%s\"",
					RelationGetRelationName(copy)),
			 errdetail("It lacks the columns in the condition, and reaches further back "
					   "than that of \"%s\".",
					   RelationGetRelationName(source))));
}

int64
orphans_erase(Relation copy, const Lineage *lineage, Relation source)
{
	BagPool *pool = bag_pool_begin(NULL);
	Projection shown = {NIL};
	Projection held = {NIL};
	Orphans orphans;
	TupleDesc desc;
	int64 removed;

	for (int i = 0; i < lineage->ncolumns; i++)
		if (lineage->origins[i] > 0)
		{
			shown.attnums = lappend_int(shown.attnums, i + 1);
			held.attnums = lappend_int(held.attnums, lineage->origins[i]);
		}
	desc = desc_project(RelationGetDescr(copy), shown.attnums);
	shown.rows = bag_create(pool, desc);
	held.rows = bag_create(pool, desc);
	orphans =
		(Orphans){hashed_create(1), key_create(desc, attno_range(1, desc->natts), true),
				  key_create(RelationGetDescr(copy), shown.attnums, true),
				  MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple)};
	foreach_row(scan, find_orphans(&shown, copy, &held, source))
		hashed_add(orphans.rows, key_hash(orphans.key, scan.row), scan.row);
	bag_pool_end(pool);
	removed = changelog_redact(copy, is_orphan, &orphans);
	if (removed > 0)
		warn_if_older(copy, source);
	return removed;
}
