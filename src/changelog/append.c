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
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/xid8.h"

#include "changelog/internal.h"

#define BATCH_ROWS 1000
#define BATCH_BYTES 65536

/* Packs hide their rows from the key index, which is worth it only for a bulk load. */
#define BULK_LOAD_ROWS 4000

struct Appender
{
	Relation log;
	List *indexes;
	const int16 *key; /* the columns of the key index, less its last */
	int nkeys;
	AppendMode mode;
	int64 total;	  /* rows so far */
	bool has_removal; /* among them */

	/* The batch; if it is to be packed, rows of one command */
	MemoryContext context;
	Datum xid;
	Datum command;
	Size bytes;
	int nrows;
	TransactionId shown_in; /* the subtransaction that has stored it early, if any */
	HeapTuple rows[BATCH_ROWS];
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

Appender *
appender_open(Relation log, AppendMode mode)
{
	Appender *appender = palloc(sizeof(Appender));
	ListCell *cell;

	memset(appender, 0, offsetof(Appender, rows));
	appender->log = log;
	appender->mode = mode;
	appender->context = AllocSetContextCreate(
		CurrentMemoryContext, "protonbase log batch", ALLOCSET_DEFAULT_SIZES);
	foreach(cell, RelationGetIndexList(log))
	{
		Relation index = open_index(log, lfirst_oid(cell));

		appender->indexes = lappend(appender->indexes, index);
		if (appender->nkeys == 0 && index->rd_index->indkey.values[0] > LOG_HEADER)
		{
			appender->key = index->rd_index->indkey.values;
			appender->nkeys = IndexRelationGetNumberOfAttributes(index) - 1;
		}
	}
	return appender;
}

/*
 * A cut or a pack.  It has no values of the relation, except for the key of "sample" if
 * that is given.
 */
static HeapTuple
form_special(Appender *appender, int sign, Datum pack, HeapTuple sample)
{
	TupleDesc columns = RelationGetDescr(appender->log);
	Datum *values = palloc0(sizeof(Datum) * columns->natts);
	bool *isnull = memset(palloc(sizeof(bool) * columns->natts), true, columns->natts);

	values[LOG_XID - 1] = appender->xid;
	values[LOG_COMMAND - 1] = appender->command;
	values[LOG_SIGN - 1] = Int16GetDatum(sign);
	values[LOG_PACK - 1] = pack;
	memset(isnull, false, sizeof(bool) * (sign == SIGN_PACK ? LOG_PACK : LOG_SIGN));
	for (int i = 0; sample != NULL && i < appender->nkeys; i++)
		values[appender->key[i] - 1] = heap_getattr(sample, appender->key[i], columns,
													&isnull[appender->key[i] - 1]);
	return heap_form_tuple(columns, values, isnull);
}

/* A new row gets its transaction and command only if it is to be stored singly. */
static HeapTuple
form_single(Appender *appender, HeapTuple row)
{
	int columns[] = {LOG_XID, LOG_COMMAND};
	Datum values[] = {appender->xid, appender->command};
	bool isnull[] = {false, false};

	return heap_modify_tuple_by_cols(row, RelationGetDescr(appender->log),
									 lengthof(columns), columns, values, isnull);
}

static bool
have_same_key(Appender *appender, HeapTuple a, HeapTuple b)
{
	TupleDesc columns = RelationGetDescr(appender->log);

	for (int i = 0; i < appender->nkeys; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, appender->key[i] - 1);
		bool a_isnull;
		bool b_isnull;
		Datum x = heap_getattr(a, column->attnum, columns, &a_isnull);
		Datum y = heap_getattr(b, column->attnum, columns, &b_isnull);

		if (a_isnull || b_isnull || !datumIsEqual(x, y, column->attbyval, column->attlen))
			return false;
	}
	return true;
}

/*
 * Replace runs of rows in the batch by their packs.  Where rows must be found by key,
 * that is just the two rows of an update, whose pack then has the key.
 */
static void
pack_batch(Appender *appender)
{
	TupleDesc columns = RelationGetDescr(appender->log);
	bool by_key = appender->nkeys > 0 &&
				  (appender->total <= BULK_LOAD_ROWS || appender->has_removal);
	int packed = 0;

	for (int next = 0; next < appender->nrows;)
	{
		HeapTuple *run = &appender->rows[next];
		int count = appender->nrows - next;

		if (by_key)
			count = count > 1 && have_same_key(appender, run[0], run[1]) ? 2 : 1;
		count = pack_fit(columns, run, count);
		appender->rows[packed++] =
			count > 1 ? form_special(appender, SIGN_PACK, pack_rows(run, count),
									 by_key ? *run : NULL) :
						form_single(appender, *run);
		next += Max(count, 1);
	}
	appender->nrows = packed;
}

static void
index_rows(Relation log, Relation index, TupleTableSlot **slots, int nslots)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	for (int row = 0; row < nslots; row++)
	{
		for (int i = 0; i < IndexRelationGetNumberOfAttributes(index); i++)
			values[i] =
				slot_getattr(slots[row], index->rd_index->indkey.values[i], &isnull[i]);
		index_insert(index, values, isnull, &slots[row]->tts_tid, log, UNIQUE_CHECK_NO,
					 false, NULL);
	}
}

static void
store_batch(Appender *appender)
{
	TupleTableSlot **slots = palloc(sizeof(TupleTableSlot *) * appender->nrows);
	CommandId command = GetCurrentCommandId(true);
	bool is_frozen = appender->mode == APPEND_FROZEN || appender->mode == APPEND_REPACKED;
	ListCell *cell;

	/* New rows are visible from their own command on, however late they are stored. */
	if (appender->mode == APPEND_NEW)
		command = DatumGetInt32(appender->command);

	for (int i = 0; i < appender->nrows; i++)
	{
		slots[i] =
			MakeSingleTupleTableSlot(RelationGetDescr(appender->log), &TTSOpsHeapTuple);
		ExecStoreHeapTuple(appender->rows[i], slots[i], true);
	}
	table_multi_insert(appender->log, slots, appender->nrows, command,
					   is_frozen ? TABLE_INSERT_FROZEN : 0, NULL);
	foreach(cell, appender->indexes)
		if (((Relation) lfirst(cell))->rd_index->indisready)
			index_rows(appender->log, lfirst(cell), slots, appender->nrows);
	for (int i = 0; i < appender->nrows; i++)
		ExecDropSingleTupleTableSlot(slots[i]);
}

/* Store the batch, unless appender_show() has and that has not been rolled back. */
static void
ensure_stored(Appender *appender)
{
	MemoryContext caller;

	if (TransactionIdIsCurrentTransactionId(appender->shown_in))
		return;
	CHECK_FOR_INTERRUPTS();
	caller = MemoryContextSwitchTo(appender->context);
	if (appender->mode == APPEND_NEW || appender->mode == APPEND_REPACKED)
		pack_batch(appender);
	store_batch(appender);
	MemoryContextSwitchTo(caller);
}

static void
appender_flush(Appender *appender)
{
	if (appender->nrows == 0)
		return;
	ensure_stored(appender);
	MemoryContextReset(appender->context);
	appender->nrows = 0;
	appender->bytes = 0;
	appender->shown_in = InvalidTransactionId;
}

/*
 * Store an APPEND_NEW batch now, for code that the writing statement has called.  That
 * may be in a subtransaction, which can roll back while the statement's rows stay.  So
 * we keep the batch, and store it again in that case.
 */
void
appender_show(Appender *appender)
{
	int nrows = appender->nrows;
	HeapTuple rows[BATCH_ROWS];

	if (nrows == 0 || TransactionIdIsCurrentTransactionId(appender->shown_in))
		return;
	memcpy(rows, appender->rows, sizeof(HeapTuple) * nrows);
	PG_TRY();
	{
		ensure_stored(appender);
		appender->shown_in = GetCurrentTransactionId();
	}
	PG_FINALLY();
	{
		memcpy(appender->rows, rows, sizeof(HeapTuple) * nrows);
		appender->nrows = nrows;
	}
	PG_END_TRY();
}

static void
begin_row(Appender *appender, FullTransactionId xid, int32 command)
{
	if (command != DatumGetInt32(appender->command) ||
		TransactionIdIsValid(appender->shown_in))
		appender_flush(appender);
	appender->xid = FullTransactionIdGetDatum(xid);
	appender->command = Int32GetDatum(command);
}

/*
 * Ready a row of APPEND_REPACKED to be packed as it was when its command wrote it, which
 * clears its header.  Returns true for a cut, which must be a batch of its own.
 */
static bool
begin_repacking(Appender *appender, const Datum *values, bool *isnull)
{
	FullTransactionId xid = DatumGetFullTransactionId(values[LOG_XID - 1]);
	int32 command = DatumGetInt32(values[LOG_COMMAND - 1]);
	bool is_cut = DatumGetInt16(values[LOG_SIGN - 1]) == SIGN_CUT;

	if (is_cut || command != DatumGetInt32(appender->command) ||
		!FullTransactionIdEquals(xid, DatumGetFullTransactionId(appender->xid)))
	{
		appender_flush(appender);
		appender->total = 0;
		appender->has_removal = false;
	}
	begin_row(appender, xid, command);
	isnull[LOG_XID - 1] = isnull[LOG_COMMAND - 1] = true;
	return is_cut;
}

/* Add a row of the log.  Under APPEND_NEW, its transaction and command are null. */
void
appender_add(Appender *appender, Datum *values, bool *isnull)
{
	MemoryContext caller;
	HeapTuple row;
	bool is_alone = false;

	if (appender->mode == APPEND_NEW)
		begin_row(appender, GetTopFullTransactionId(),
				  log_command(GetCurrentCommandId(true)));
	else if (appender->mode == APPEND_REPACKED)
		is_alone = begin_repacking(appender, values, isnull);
	caller = MemoryContextSwitchTo(appender->context);
	row = heap_form_tuple(RelationGetDescr(appender->log), values, isnull);
	MemoryContextSwitchTo(caller);

	appender->rows[appender->nrows++] = row;
	appender->bytes += row->t_len;
	appender->total++;
	appender->has_removal |= DatumGetInt16(values[LOG_SIGN - 1]) < 0;

	/* The caller's TOAST pointers may not last, and their values may be huge. */
	if (is_alone || appender->nrows == BATCH_ROWS || appender->bytes >= BATCH_BYTES ||
		HeapTupleHasExternal(row))
		appender_flush(appender);
}

/* Write what is left.  The log itself stays open, and its indexes locked. */
void
appender_close(Appender *appender)
{
	ListCell *cell;

	appender_flush(appender);
	foreach(cell, appender->indexes)
		index_close(lfirst(cell), NoLock);
	MemoryContextDelete(appender->context);
	pfree(appender);
}

void
append_cut(Relation log, FullTransactionId xid, int32 command)
{
	Appender *appender = appender_open(log, APPEND_COPY);

	begin_row(appender, xid, command);
	appender->rows[appender->nrows++] = form_special(appender, SIGN_CUT, (Datum) 0, NULL);
	appender_close(appender);
}
