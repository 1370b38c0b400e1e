/*
 * table.c
 *		The target that writes a view or state table, with its indexes and log.
 *
 * Only the holder of the view's refresh lock writes these tables, so a row that
 * the active snapshot sees can always be changed.
 *
 * New rows are written in batches, which lock and log each page once.
 *
 * A unique index must not see a new row before the row that it displaces has
 * gone.  So inserts wait for the flush, and an update that changes a unique
 * column becomes a delete and an insert.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "apply/target.h"
#include "catalog/effort.h"
#include "catalog/extension.h"
#include "catalog/recent.h"
#include "changelog/changelog.h"
#include "compat.h"

/* A batch ends at either. */
#define BATCH_ROWS 256
#define BATCH_BYTES 65536

typedef struct TableTarget
{
	Target target;
	EState *estate;
	ResultRelInfo *indexes;
	Key *unique;	/* the columns of unique indexes, by image */
	Bag *postponed; /* inserts wait here until the deletes are done */
	TupleTableSlot *updated;
	LogWriter *log;
	bool met_own_row; /* our transaction has changed these rows before */

	int batch_rows;
	Size batch_bytes;
	TupleTableSlot *batch[BATCH_ROWS]; /* each made when it is first needed */
} TableTarget;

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

static TupleTableSlot *
table_next(Target *target)
{
	TableTarget *table = (TableTarget *) target;
	TupleTableSlot *row = locator_next(target->locator);

	if (row != NULL && !table->met_own_row && target->locator_key == target->key)
		table->met_own_row = TransactionIdIsCurrentTransactionId(
			HeapTupleHeaderGetXmin(ExecFetchSlotHeapTuple(row, false, NULL)->t_data));
	return row;
}

static void
note_change(TableTarget *table, TupleTableSlot *row, int sign)
{
	progress_count_row();
	if (table->log != NULL)
		changelog_write(table->log, row, sign);
	target_note_change(&table->target, row, sign);
}

/* After writing a row, in the memory context for one row; this resets that. */
static void
finish_row(TableTarget *table, TupleTableSlot *row)
{
	if (table->met_own_row)
		recent_note(table->target.relation, key_hash(table->target.key, row),
					&row->tts_tid);
	ResetPerTupleExprContext(table->estate);
}

static void
write_batch(TableTarget *table)
{
	Relation relation = table->target.relation;
	MemoryContext caller;

	if (table->batch_rows == 0)
		return;
	effort_pause_to_write();
	for (int i = 0; table->log != NULL && i < table->batch_rows; i++)
		changelog_write(table->log, table->batch[i], 1);

	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(table->estate));
	if (table->batch_rows == 1)
		simple_table_tuple_insert(relation, table->batch[0]);
	else
		table_multi_insert(relation, table->batch, table->batch_rows,
						   GetCurrentCommandId(true), 0, NULL);
	for (int i = 0; i < table->batch_rows; i++)
	{
		CHECK_FOR_INTERRUPTS();
		compat_index_new_row(table->indexes, table->batch[i], table->estate);
		finish_row(table, table->batch[i]);
		ExecClearTuple(table->batch[i]);
	}
	MemoryContextSwitchTo(caller);
	table->batch_rows = 0;
	table->batch_bytes = 0;
	effort_resume();
}

static void
add_to_batch(TableTarget *table, TupleTableSlot *row)
{
	TupleTableSlot **slot = &table->batch[table->batch_rows++];
	HeapTuple tuple;
	bool is_copy;

	if (*slot == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(table->estate->es_query_cxt);

		*slot = MakeSingleTupleTableSlot(table->target.desc, table->updated->tts_ops);
		MemoryContextSwitchTo(caller);
	}

	/* Materialized, so that it holds no pin on the buffer of a stored row. */
	tuple = ExecFetchSlotHeapTuple(ExecCopySlot(*slot, row), true, &is_copy);
	table->batch_bytes += tuple->t_len;
	if (is_copy)
		heap_freetuple(tuple);
	progress_count_row();
	target_note_change(&table->target, row, 1);
	if (table->batch_rows == BATCH_ROWS || table->batch_bytes >= BATCH_BYTES)
		write_batch(table);
}

static void
table_insert(Target *target, TupleTableSlot *row)
{
	TableTarget *table = (TableTarget *) target;

	if (table->unique->ncolumns > 0)
		bag_add(table->postponed, row);
	else
		add_to_batch(table, row);
}

static void
table_delete(Target *target, TupleTableSlot *stored)
{
	effort_pause_to_write();
	note_change((TableTarget *) target, stored, -1);
	simple_table_tuple_delete(target->relation, &stored->tts_tid, GetActiveSnapshot());
	effort_resume();
}

static void
update_in_place(TableTarget *table, TupleTableSlot *stored, TupleTableSlot *row)
{
	TupleTableSlot *updated = ExecCopySlot(table->updated, row);
	MemoryContext caller;

	effort_pause_to_write();
	note_change(table, stored, -1);
	note_change(table, row, 1);
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(table->estate));
	compat_update_row(table->indexes, &stored->tts_tid, updated, table->estate,
					  GetActiveSnapshot());
	finish_row(table, updated);
	MemoryContextSwitchTo(caller);
	effort_resume();
}

static void
table_update(Target *target, TupleTableSlot *stored, TupleTableSlot *row)
{
	TableTarget *table = (TableTarget *) target;

	if (key_match(table->unique, stored, table->unique, row))
		update_in_place(table, stored, row);
	else
	{
		table_insert(target, row);
		table_delete(target, stored);
	}
}

void
see_own_writes(void)
{
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
}

static void
table_flush(Target *target)
{
	TableTarget *table = (TableTarget *) target;

	foreach_row(scan, table->postponed)
		add_to_batch(table, scan.row);
	write_batch(table);
	bag_clear(table->postponed);
	see_own_writes();
}

static void
table_finish(Target *target)
{
	TableTarget *table = (TableTarget *) target;

	if (table->log != NULL)
		changelog_writer_close(table->log);
	ExecDropSingleTupleTableSlot(table->updated);
	for (int i = 0; i < BATCH_ROWS && table->batch[i] != NULL; i++)
		ExecDropSingleTupleTableSlot(table->batch[i]);
	ExecCloseIndices(table->indexes);
	FreeExecutorState(table->estate);

	/* Views downstream must see the log rows too. */
	see_own_writes();
}

static const TargetKind table_kind = {.size = sizeof(TableTarget),
									  .lockmode = RowExclusiveLock,
									  .next = table_next,
									  .insert = table_insert,
									  .delete = table_delete,
									  .update = table_update,
									  .flush = table_flush,
									  .finish = table_finish};

Target *
target_open(BagPool *bags, Oid relid, const Key *key, Delta *record)
{
	TableTarget *table = target_allocate(&table_kind, bags, relid, key, record);
	Relation relation = table->target.relation;

	table->estate = CreateExecutorState();
	table->indexes = makeNode(ResultRelInfo);
	InitResultRelInfo(table->indexes, relation, 0, NULL, 0);
	ExecOpenIndices(table->indexes, false);
	table->unique = key_create(table->target.desc, unique_attnos(table->indexes), true);
	for (int i = 0; i < table->unique->ncolumns; i++)
		table->target.unique_columns =
			bms_add_member(table->target.unique_columns, table->unique->columns[i].attno);
	table->postponed = bag_create(bags, table->target.desc);
	table->updated = table_slot_create(relation, NULL);
	if (relation->rd_rel->relkind == RELKIND_MATVIEW)
		table->log = changelog_writer_open(relation);
	return &table->target;
}
