/*
 * cursor.c
 *		Finding rows of a log through its indexes.
 *
 * What a position has not seen is a few ranges of the index on (xid, command):
 * each transaction that was running, the rest of its own, and all later ones.
 * So neither consumed history nor an old open transaction slows a reader down.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/xid8.h"

#include "changelog/internal.h"
#include "compat.h"

/* "index" is the one that later seeks need.  The caller closes the log. */
void
cursor_open(LogCursor *cursor, Relation log, Oid index, Snapshot snapshot)
{
	*cursor = (LogCursor){.log = log,
						  .index = index_open(index, AccessShareLock),
						  .snapshot = snapshot,
						  .slot = table_slot_create(log, NULL)};
}

void
cursor_close(LogCursor *cursor)
{
	if (cursor->scan != NULL)
		index_endscan(cursor->scan);
	ExecDropSingleTupleTableSlot(cursor->slot);
	index_close(cursor->index, NoLock);
}

static void
rescan(LogCursor *cursor, ScanKey keys, int nkeys)
{
	if (cursor->scan == NULL || cursor->nkeys != nkeys)
	{
		MemoryContext caller = MemoryContextSwitchTo(cursor->slot->tts_mcxt);

		if (cursor->scan != NULL)
			index_endscan(cursor->scan);
		cursor->scan =
			compat_index_beginscan(cursor->log, cursor->index, cursor->snapshot, nkeys);
		cursor->nkeys = nkeys;
		MemoryContextSwitchTo(caller);
	}
	index_rescan(cursor->scan, keys, nkeys, NULL, 0);
	cursor->positioned = true;
}

/* Transactions from "first" up to but excluding "end". */
static void
scan_range(LogCursor *cursor, uint64 first, uint64 end)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], 1, BTGreaterEqualStrategyNumber, F_XID8GE,
				UInt64GetDatum(first));
	ScanKeyInit(&keys[1], 1, BTLessStrategyNumber, F_XID8LT, UInt64GetDatum(end));
	rescan(cursor, keys, lengthof(keys));
}

static void
scan_transaction(LogCursor *cursor, FullTransactionId xid, int32 command)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_XID8EQ,
				FullTransactionIdGetDatum(xid));
	ScanKeyInit(&keys[1], 2, BTGreaterEqualStrategyNumber, F_INT4GE,
				Int32GetDatum(command));
	rescan(cursor, keys, lengthof(keys));
}

/* Move on to the next range that the position has not seen; false if none is left. */
static bool
next_range(LogCursor *cursor)
{
	const LogPosition *since = cursor->since;
	uint64 xmax = U64FromFullTransactionId(since->xmax);
	uint64 own = U64FromFullTransactionId(since->own);
	int step = cursor->step++ - since->nxip;

	if (step < 0)
		scan_transaction(cursor, since->xip[since->nxip + step], 0);
	else if (step == 0)
		scan_range(cursor, Max(xmax, own + 1), PG_UINT64_MAX);
	else if (step == 1 && own != 0)
		scan_transaction(cursor, since->own, since->command);
	else if (step == 2 && own > xmax)
		scan_range(cursor, xmax, own);
	else
		return false;
	return true;
}

void
cursor_seek_unseen(LogCursor *cursor, const LogPosition *since)
{
	cursor->since = since;
	cursor->step = 0;
	cursor->positioned = false;
}

/* The rows of one transaction, from a command on. */
void
cursor_seek_transaction(LogCursor *cursor, FullTransactionId xid, int32 command)
{
	cursor->since = NULL;
	scan_transaction(cursor, xid, command);
}

/* The rows with these values in the first columns of the key index. */
void
cursor_seek_key(LogCursor *cursor, const Datum *key, int nkeys)
{
	Relation index = cursor->index;
	ScanKeyData keys[INDEX_MAX_KEYS];

	for (int i = 0; i < nkeys; i++)
	{
		Oid equals = get_opfamily_member(index->rd_opfamily[i], index->rd_opcintype[i],
										 index->rd_opcintype[i], BTEqualStrategyNumber);

		ScanKeyEntryInitialize(&keys[i], 0, i + 1, BTEqualStrategyNumber, InvalidOid,
							   index->rd_indcollation[i], get_opcode(equals), key[i]);
	}
	cursor->since = NULL;
	rescan(cursor, keys, nkeys);
}

/* Fetch the next row into cursor->slot, and read its header. */
bool
cursor_next(LogCursor *cursor)
{
	TupleTableSlot *slot = cursor->slot;

	CHECK_FOR_INTERRUPTS();
	while (!cursor->positioned ||
		   !index_getnext_slot(cursor->scan, ForwardScanDirection, slot))
	{
		cursor->positioned = false;
		if (cursor->since == NULL || !next_range(cursor))
			return false;
	}

	slot_getsomeattrs(slot, LOG_HEADER);
	cursor->xid = DatumGetFullTransactionId(slot->tts_values[LOG_XID - 1]);
	cursor->command = DatumGetInt32(slot->tts_values[LOG_COMMAND - 1]);
	cursor->sign = DatumGetInt16(slot->tts_values[LOG_SIGN - 1]);
	return true;
}
