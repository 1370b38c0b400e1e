/*
 * target.c
 *		Writing single rows of a view or state table, with its indexes and log.
 *
 * Only the holder of the view's refresh lock writes these tables, so a row that
 * the active snapshot sees can always be changed.  Writes become visible, to
 * seeks and queries alike, at target_flush().
 *
 * A unique index must not see a new row before the row that it displaces has
 * gone.  So inserts wait for the flush, and an update that changes a unique
 * column becomes a delete and an insert.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "apply/target.h"
#include "catalog/extension.h"
#include "catalog/recent.h"
#include "compat.h"

static List *
unique_attnos(const ResultRelInfo *indexes)
{
	int natts = RelationGetNumberOfAttributes(indexes->ri_RelationDesc);
	List *attnos = NIL;

	for (int i = 0; i < indexes->ri_NumIndices; i++)
	{
		const IndexInfo *index = indexes->ri_IndexRelationInfo[i];

		if (!index->ii_Unique)
			continue;
		if (index->ii_Expressions != NIL || index->ii_Predicate != NIL)
			return attno_range(1, natts);
		for (int column = 0; column < index->ii_NumIndexKeyAttrs; column++)
			attnos = list_append_unique_int(attnos, index->ii_IndexAttrNumbers[column]);
	}
	return attnos;
}

/*
 * Open a table whose rows are found by "key".  If "record" is given, the changes
 * are added to it, not netted.
 */
Target *
target_open(Oid relid, const Key *key, Delta *record)
{
	Target *target = palloc0(sizeof(Target));
	Relation relation = table_open(relid, RowExclusiveLock);
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(relation));

	target->relation = relation;
	target->key = key;
	target->record = record;
	target->estate = CreateExecutorState();
	target->indexes = makeNode(ResultRelInfo);
	InitResultRelInfo(target->indexes, relation, 0, NULL, 0);
	ExecOpenIndices(target->indexes, false);
	target->unique = key_create(desc, unique_attnos(target->indexes), true);
	target->postponed = bag_create(desc);
	target->written = table_slot_create(relation, NULL);
	if (relation->rd_rel->relkind == RELKIND_MATVIEW)
		target->log = changelog_writer_open(relation);
	return target;
}

/* Attribute numbers of the columns that unique indexes depend on. */
Bitmapset *
target_unique_columns(const Target *target)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < target->unique->ncolumns; i++)
		columns = bms_add_member(columns, target->unique->columns[i].attno);
	return columns;
}

/* Start on the stored rows whose key is that of "row", found in it by "key". */
void
target_seek(Target *target, const Key *key, TupleTableSlot *row)
{
	if (target->locator == NULL)
		target->locator = locator_open(target->relation, target->key);
	locator_seek(target->locator, key, row);
}

TupleTableSlot *
target_next(Target *target)
{
	TupleTableSlot *row = locator_next(target->locator);

	if (row != NULL && !target->met_own_row)
		target->met_own_row = TransactionIdIsCurrentTransactionId(
			HeapTupleHeaderGetXmin(ExecFetchSlotHeapTuple(row, false, NULL)->t_data));
	return row;
}

/* The stored rows that have one of these distinct keys. */
Bag *
target_fetch(Target *target, Bag *keys)
{
	Bag *rows = bag_create(target->postponed->desc);
	Key *key = key_leading(target->key);
	TupleTableSlot *stored;

	foreach_row(scan, keys)
	{
		target_seek(target, key, scan.row);
		while ((stored = target_next(target)) != NULL)
			bag_add(rows, stored);
	}
	return rows;
}

static void
note_change(Target *target, TupleTableSlot *row, int sign)
{
	progress_count_row();
	if (target->log != NULL)
		changelog_write(target->log, row, sign);
	if (target->record != NULL)
		bag_add(sign > 0 ? target->record->inserted : target->record->deleted, row);
	if (sign > 0)
		target->counts.inserted++;
	else
		target->counts.deleted++;
}

/* Write a new row, or a new version of the row at "tid". */
static void
write_row(Target *target, ItemPointer tid, TupleTableSlot *row)
{
	MemoryContext caller;
	TupleTableSlot *written = ExecCopySlot(target->written, row);

	note_change(target, row, 1);
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(target->estate));
	if (tid == NULL)
	{
		simple_table_tuple_insert(target->relation, written);
		compat_index_new_row(target->indexes, written, target->estate);
	}
	else
		compat_update_row(target->indexes, tid, written, target->estate,
						  GetActiveSnapshot());
	if (target->met_own_row)
		recent_note(target->relation, key_hash(target->key, written), &written->tts_tid);
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(target->estate);
}

void
target_insert(Target *target, TupleTableSlot *row)
{
	if (target->unique->ncolumns > 0)
		bag_add(target->postponed, row);
	else
		write_row(target, NULL, row);
}

/* "stored" is a row of the table, with its TID. */
void
target_delete(Target *target, TupleTableSlot *stored)
{
	note_change(target, stored, -1);
	simple_table_tuple_delete(target->relation, &stored->tts_tid, GetActiveSnapshot());
}

void
target_update(Target *target, TupleTableSlot *stored, TupleTableSlot *row)
{
	if (key_match(target->unique, stored, target->unique, row))
	{
		note_change(target, stored, -1);
		write_row(target, &stored->tts_tid, row);
	}
	else
	{
		target_insert(target, row);
		target_delete(target, stored);
	}
}

/* Make what has been written so far visible to the active snapshot. */
void
see_own_writes(void)
{
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}

void
target_flush(Target *target)
{
	if (target->locator != NULL)
		locator_close(target->locator);
	target->locator = NULL;

	foreach_row(scan, target->postponed)
		write_row(target, NULL, scan.row);
	bag_clear(target->postponed);
	see_own_writes();
}

TargetCounts
target_close(Target *target)
{
	target_flush(target);
	if (target->log != NULL)
		changelog_writer_close(target->log);
	ExecDropSingleTupleTableSlot(target->written);
	ExecCloseIndices(target->indexes);
	FreeExecutorState(target->estate);
	table_close(target->relation, NoLock);

	/* Views downstream must see the log rows too. */
	see_own_writes();
	return target->counts;
}
