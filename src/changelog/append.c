/*
 * append.c
 *		Appending rows to one log, in batches, below the executor.
 *
 * The heap copies out-of-line values into the log's own TOAST table.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/xid8.h"

#include "changelog/internal.h"

#define BATCH_ROWS 512
#define BATCH_BYTES 65536

struct Appender
{
	Relation log;
	List *indexes;
	int options;
	MemoryContext context;
	MemoryContext batch_context;
	Size bytes;
	int nrows;
	int nslots;
	TupleTableSlot *slots[BATCH_ROWS];
};

static Relation
open_index(Relation log, Oid oid)
{
	Relation index = index_open(oid, RowExclusiveLock);

	if (index->rd_rel->relam != BTREE_AM_OID ||
		!heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL) ||
		!heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("change log \"%s\" cannot maintain index \"%s\"",
						RelationGetRelationName(log), RelationGetRelationName(index)),
				 errhint("Drop the index.")));
	return index;
}

/* "options" are those of table_multi_insert().  Closing frees no memory but the batch. */
Appender *
appender_open(Relation log, int options)
{
	Appender *appender = palloc(sizeof(Appender));
	ListCell *cell;

	memset(appender, 0, offsetof(Appender, slots));
	appender->log = log;
	appender->options = options;
	appender->context = CurrentMemoryContext;
	appender->batch_context = AllocSetContextCreate(
		CurrentMemoryContext, "protonbase log batch", ALLOCSET_DEFAULT_SIZES);
	foreach(cell, RelationGetIndexList(log))
		appender->indexes = lappend(appender->indexes, open_index(log, lfirst_oid(cell)));
	return appender;
}

static void
index_batch(Appender *appender, Relation index)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	for (int row = 0; row < appender->nrows; row++)
	{
		TupleTableSlot *slot = appender->slots[row];

		for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
			values[i] = slot_getattr(slot, index->rd_index->indkey.values[i], &isnull[i]);
		index_insert(index, values, isnull, &slot->tts_tid, appender->log,
					 UNIQUE_CHECK_NO, false, NULL);
	}
}

static void
flush(Appender *appender)
{
	MemoryContext caller = MemoryContextSwitchTo(appender->batch_context);
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	table_multi_insert(appender->log, appender->slots, appender->nrows,
					   GetCurrentCommandId(true), appender->options, NULL);
	foreach(cell, appender->indexes)
		if (((Relation) lfirst(cell))->rd_index->indisready)
			index_batch(appender, lfirst(cell));

	for (int row = 0; row < appender->nrows; row++)
		ExecClearTuple(appender->slots[row]);
	appender->nrows = 0;
	appender->bytes = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(appender->batch_context);
}

/* Add a row with a value for every column of the log. */
void
appender_add(Appender *appender, Datum *values, bool *isnull)
{
	TupleDesc columns = RelationGetDescr(appender->log);
	MemoryContext caller = MemoryContextSwitchTo(appender->context);
	HeapTuple tuple;

	if (appender->nrows == appender->nslots)
		appender->slots[appender->nslots++] =
			MakeSingleTupleTableSlot(columns, &TTSOpsHeapTuple);
	tuple = heap_form_tuple(columns, values, isnull);
	ExecStoreHeapTuple(tuple, appender->slots[appender->nrows++], true);
	MemoryContextSwitchTo(caller);

	/* The caller's TOAST pointers may not last, and their values may be huge. */
	appender->bytes += tuple->t_len;
	if (appender->nrows == BATCH_ROWS || appender->bytes >= BATCH_BYTES ||
		HeapTupleHasExternal(tuple))
		flush(appender);
}

void
appender_add_cut(Appender *appender, FullTransactionId xid, int32 command)
{
	int natts = RelationGetNumberOfAttributes(appender->log);
	Datum *values = palloc0(sizeof(Datum) * natts);
	bool *isnull = palloc0(sizeof(bool) * natts);

	values[LOG_XID - 1] = FullTransactionIdGetDatum(xid);
	values[LOG_COMMAND - 1] = Int32GetDatum(command);
	values[LOG_SIGN - 1] = Int16GetDatum(SIGN_CUT);
	memset(isnull + LOG_HEADER, true, sizeof(bool) * (natts - LOG_HEADER));
	appender_add(appender, values, isnull);
}

/* Write what is left.  The log itself stays open, and its indexes locked. */
void
appender_close(Appender *appender)
{
	ListCell *cell;

	if (appender->nrows > 0)
		flush(appender);
	for (int i = 0; i < appender->nslots; i++)
		ExecDropSingleTupleTableSlot(appender->slots[i]);
	foreach(cell, appender->indexes)
		index_close(lfirst(cell), NoLock);
	MemoryContextDelete(appender->batch_context);
}
