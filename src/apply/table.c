/*
 * table.c
 *		The target that writes a view or state table, with its indexes and log.
 *
 * Only the holder of the view's refresh lock writes these tables, so a row that
 * the active snapshot sees can always be changed.
 *
 * A unique index must not see a new row before the row that it displaces has
 * gone.  So inserts wait for the flush, and an update that changes a unique
 * column becomes a delete and an insert.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "apply/target.h"
#include "catalog/effort.h"
#include "catalog/extension.h"
#include "catalog/recent.h"
#include "changelog/changelog.h"
#include "compat.h"

typedef struct TableTarget
{
	Target target;
	EState *estate;
	ResultRelInfo *indexes;
	Key *unique;	/* the columns of unique indexes, by image */
	Bag *postponed; /* inserts wait here until the deletes are done */
	TupleTableSlot *written;
	LogWriter *log;
	bool met_own_row; /* our transaction has changed these rows before */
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

/* Write a new row, or a new version of the row at "tid". */
static void
write_row(TableTarget *table, ItemPointer tid, TupleTableSlot *row)
{
	Relation relation = table->target.relation;
	TupleTableSlot *written = ExecCopySlot(table->written, row);
	MemoryContext caller;

	effort_pause_to_write();
	note_change(table, row, 1);
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(table->estate));
	if (tid == NULL)
	{
		simple_table_tuple_insert(relation, written);
		compat_index_new_row(table->indexes, written, table->estate);
	}
	else
		compat_update_row(table->indexes, tid, written, table->estate,
						  GetActiveSnapshot());
	if (table->met_own_row)
		recent_note(relation, key_hash(table->target.key, written), &written->tts_tid);
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(table->estate);
	effort_resume();
}

static void
table_insert(Target *target, TupleTableSlot *row)
{
	TableTarget *table = (TableTarget *) target;

	if (table->unique->ncolumns > 0)
		bag_add(table->postponed, row);
	else
		write_row(table, NULL, row);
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
table_update(Target *target, TupleTableSlot *stored, TupleTableSlot *row)
{
	TableTarget *table = (TableTarget *) target;

	if (key_match(table->unique, stored, table->unique, row))
	{
		effort_pause_to_write();
		note_change(table, stored, -1);
		write_row(table, &stored->tts_tid, row);
	}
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
		write_row(table, NULL, scan.row);
	bag_clear(table->postponed);
	see_own_writes();
}

static void
table_finish(Target *target)
{
	TableTarget *table = (TableTarget *) target;

	if (table->log != NULL)
		changelog_writer_close(table->log);
	ExecDropSingleTupleTableSlot(table->written);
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
	table->written = table_slot_create(relation, NULL);
	if (relation->rd_rel->relkind == RELKIND_MATVIEW)
		table->log = changelog_writer_open(relation);
	return &table->target;
}
