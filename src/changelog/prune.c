/*
 * prune.c
 *		Removing from a log what has expired, and keeping it within max_log_size.
 *
 * Transactions go in commit order, by ordinary deletes, up to the first that is
 * too recent or that a reader has yet to read.  A log that is too large gives up
 * all its history first, and then its readers that lag by more than the limit:
 * the first transaction that such a reader needs becomes a cut.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/heap.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "changelog/internal.h"
#include "compat.h"

/* What a row takes beyond its tuple: a line pointer and two index entries. */
#define ROW_OVERHEAD 48

/* Writers wait while a log is compacted, so only this much may have to be copied. */
#define COMPACTION_BYTES (32 * 1024 * 1024)
#define COMPACTION_ATTEMPTS 200

/* New readers wait for a pass, so it indexes at most about a million rows. */
#define PACKS_PER_PASS 16000

typedef struct Pruner
{
	LogRow state;
	Relation log;
	Snapshot snapshot;
	LogCursor cursor;
	List *holding;	 /* LogPositions of the readers whose changes stay */
	List *abandoned; /* and of those whose changes need not */
	int64 removed;
	bool changed;
} Pruner;

/* The caller has locked out other pruners and new readers.  NULL if there is no log. */
static Pruner *
pruner_open(Oid relid)
{
	Log log;
	Relation table = log_open(relid, RowExclusiveLock, &log);
	Pruner *pruner = palloc0(sizeof(Pruner));
	ListCell *cell;

	if (table == NULL)
		return NULL;
	pruner->state = *state_log(relid, NULL);
	pruner->log = table;
	foreach(cell, readers_of(relid))
		if (((Reader *) lfirst(cell))->position != NULL)
			pruner->holding =
				lappend(pruner->holding, ((Reader *) lfirst(cell))->position);
	pruner->snapshot = register_latest_snapshot();
	cursor_open(&pruner->cursor, table, log.xid_index, pruner->snapshot);
	return pruner;
}

/* Record how far the log is now pruned, and forget the breaks before that. */
static void
pruner_close(Pruner *pruner)
{
	ListCell *cell;

	if (pruner->changed)
	{
		foreach(cell, state_breaks(pruner->state.relid, pruner->snapshot))
			if (commit_time_of(ROW_OF(BreakRow, lfirst(cell))->xid, pruner->snapshot) <=
				pruner->state.pruned_until)
				catalog_delete(lfirst(cell));
		state_put_log(&pruner->state);
	}
	cursor_close(&pruner->cursor);
	UnregisterSnapshot(pruner->snapshot);
	table_close(pruner->log, NoLock);
}

static int64
row_bytes(TupleTableSlot *row)
{
	HeapTuple tuple = ExecFetchSlotHeapTuple(row, false, NULL);
	int64 bytes = tuple->t_len + ROW_OVERHEAD;

	if (!HeapTupleHasExternal(tuple))
		return bytes;
	slot_getallattrs(row);
	for (int i = 0; i < row->tts_nvalid; i++)
		if (TupleDescAttr(row->tts_tupleDescriptor, i)->attlen == -1 &&
			!row->tts_isnull[i] &&
			VARATT_IS_EXTERNAL(DatumGetPointer(row->tts_values[i])))
			bytes += toast_datum_size(row->tts_values[i]);
	return bytes;
}

/* Stop holding changes for the readers that have more than "limit" bytes to read. */
static void
abandon_laggards(Pruner *pruner, int64 limit)
{
	ListCell *cell;

	foreach(cell, pruner->holding)
	{
		int64 bytes = 0;

		cursor_seek_unseen(&pruner->cursor, lfirst(cell));
		while (bytes <= limit && cursor_next_stored(&pruner->cursor))
			bytes += row_bytes(pruner->cursor.stored);
		if (bytes > limit)
		{
			pruner->abandoned = lappend(pruner->abandoned, lfirst(cell));
			pruner->holding = foreach_delete_current(pruner->holding, cell);
		}
	}
}

/* Put the cursor on the transaction's first row that the position has not seen. */
static bool
find_unseen(Pruner *pruner, const LogPosition *position, FullTransactionId xid)
{
	bool own = FullTransactionIdEquals(xid, position->own);

	if (!own && position_sees(position, xid, 0))
		return false;
	cursor_seek_transaction(&pruner->cursor, xid, own ? position->command : 0);
	return cursor_next(&pruner->cursor);
}

/* Does a reader need the transaction?  One that meets a cut needs nothing further. */
static bool
is_held(Pruner *pruner, FullTransactionId xid)
{
	ListCell *cell;

	foreach(cell, pruner->holding)
	{
		if (!find_unseen(pruner, lfirst(cell), xid))
			continue;
		if (pruner->cursor.sign != SIGN_CUT)
			return true;
		pruner->abandoned = lappend(pruner->abandoned, lfirst(cell));
		pruner->holding = foreach_delete_current(pruner->holding, cell);
	}
	return false;
}

/* The command at which abandoned readers must meet a cut in this transaction, or -1. */
static int32
command_to_cut(Pruner *pruner, FullTransactionId xid)
{
	int32 command = -1;
	ListCell *cell;

	foreach(cell, pruner->abandoned)
		if (find_unseen(pruner, lfirst(cell), xid))
		{
			command = Max(command, pruner->cursor.command);
			pruner->abandoned = foreach_delete_current(pruner->abandoned, cell);
		}
	return command;
}

/* Delete a transaction's rows, but leave a cut at "cut_command" unless that is -1. */
static void
delete_transaction(Pruner *pruner, const CommitRow *commit, int32 cut_command)
{
	LogCursor *cursor = &pruner->cursor;
	bool lacks_cut = cut_command >= 0;
	int64 removed = 0;

	cursor_seek_transaction(cursor, commit->xid, 0);
	while (cursor_next_stored(cursor))
	{
		if (lacks_cut && cursor->sign == SIGN_CUT && cursor->command >= cut_command)
		{
			lacks_cut = false;
			continue;
		}
		simple_table_tuple_delete(pruner->log, &cursor->stored->tts_tid,
								  pruner->snapshot);
		pruner->removed += abs(cursor->sign) == 1;
		while (cursor_next_packed(cursor))
			pruner->removed++;
		removed++;
	}
	if (lacks_cut)
		append_cut(pruner->log, commit->xid, cut_command);

	pruner->changed |= removed > 0 || cut_command < 0 ||
					   commit->committed_at > pruner->state.pruned_until;
	pruner->state.pruned_until = Max(pruner->state.pruned_until, commit->committed_at);
	pruner->state.pruned_xid =
		FullTransactionIdNewer(pruner->state.pruned_xid, commit->xid);
}

/* Remove the transactions up to "cutoff", stopping at the first that is held. */
static void
expire(Pruner *pruner, TimestampTz cutoff)
{
	CommitScan *scan =
		commit_scan_begin(pruner->state.relid, DT_NOBEGIN, pruner->snapshot);
	HeapTuple tuple;

	while ((tuple = commit_scan_next(scan, ForwardScanDirection)) != NULL)
	{
		CommitRow *commit = ROW_OF(CommitRow, tuple);
		int32 cut_command;

		if (commit->committed_at == DT_NOEND)
			commits_adopt();
		if (commit->committed_at > cutoff || is_held(pruner, commit->xid))
			break;
		cut_command = command_to_cut(pruner, commit->xid);
		delete_transaction(pruner, commit, cut_command);
		if (cut_command < 0)
			commit_scan_delete(scan, tuple);
	}
	commit_scan_end(scan);
}

/* Add a transaction's rows to "rows", and take their size from *room. */
static void
spool_transaction(Pruner *pruner, FullTransactionId xid, Tuplestorestate *rows,
				  int64 *room)
{
	cursor_seek_transaction(&pruner->cursor, xid, 0);
	while (*room >= 0 && cursor_next_stored(&pruner->cursor))
	{
		HeapTuple tuple = ExecFetchSlotHeapTuple(pruner->cursor.stored, false, NULL);
		HeapTuple flat = toast_flatten_tuple(tuple, RelationGetDescr(pruner->log));

		*room -= flat->t_len + ROW_OVERHEAD;
		tuplestore_puttuple(rows, flat);
		heap_freetuple(flat);
	}
}

/* Copy all rows of the log, unless they take more than "room"; then return NULL. */
static Tuplestorestate *
spool_log(Oid relid, int64 room)
{
	Pruner *pruner = pruner_open(relid);
	CommitScan *scan = commit_scan_begin(relid, DT_NOBEGIN, pruner->snapshot);
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	HeapTuple tuple;

	while (room >= 0 && (tuple = commit_scan_next(scan, ForwardScanDirection)) != NULL)
		spool_transaction(pruner, ROW_OF(CommitRow, tuple)->xid, rows, &room);
	spool_transaction(pruner, GetTopFullTransactionIdIfAny(), rows, &room);
	commit_scan_end(scan);
	pruner_close(pruner);

	if (room >= 0)
		return rows;
	tuplestore_end(rows);
	return NULL;
}

/*
 * Give the log new storage with just these rows.  Older snapshots will read it
 * too, so they are frozen.  The caller has locked it exclusively.
 */
static void
refill_log(Oid relid, Tuplestorestate *rows)
{
	Relation log = table_open(log_of(relid).table, NoLock);
	TupleTableSlot *row =
		MakeSingleTupleTableSlot(RelationGetDescr(log), &TTSOpsMinimalTuple);
	Appender *appender;

	CheckTableNotInUse(log, "TRUNCATE");
	compat_truncate(log);
	CommandCounterIncrement();

	appender = appender_open(log, APPEND_FROZEN);
	while (tuplestore_gettupleslot(rows, true, false, row))
	{
		slot_getallattrs(row);
		appender_add(appender, row->tts_values, row->tts_isnull);
	}
	appender_close(appender);
	ExecDropSingleTupleTableSlot(row);
	tuplestore_end(rows);
	table_close(log, NoLock);
}

/* Queueing for the lock would hold writers up behind the longest of them. */
static bool
try_to_lock_out_writers(Oid log)
{
	for (int attempt = 0; attempt < COMPACTION_ATTEMPTS; attempt++)
	{
		if (ConditionalLockRelationOid(log, AccessExclusiveLock))
			return true;
		pg_usleep(1000);
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

/* Return the space of deleted rows at once, if that is quick.  If not, vacuum will. */
static void
compact(Oid relid, int64 limit)
{
	Oid log = log_of(relid).table;
	int64 room = Min(limit, COMPACTION_BYTES);
	Tuplestorestate *rows = spool_log(relid, room);

	if (rows == NULL)
		return;
	tuplestore_end(rows);
	if (!try_to_lock_out_writers(log))
		return;
	if ((rows = spool_log(relid, room)) != NULL)
		refill_log(relid, rows);
	else
		UnlockRelationOid(log, AccessExclusiveLock);
}

/*
 * A bulk load leaves its rows in packs, which every lookup by key must search.
 * Store some of them singly, where the key index finds them.
 */
static bool
index_packs(Oid relid)
{
	Pruner *pruner = pruner_open(relid);
	LogCursor *cursor = &pruner->cursor;
	Oid index = layout_key_index(pruner->log);
	int npacks = 0;

	if (OidIsValid(index) && log_bytes(pruner->log) < (int64) max_log_size * 1024 / 4)
	{
		Appender *appender = appender_open(pruner->log, APPEND_COPY);

		cursor_close(cursor);
		cursor_open(cursor, pruner->log, index, pruner->snapshot);
		cursor_seek_keyless(cursor, InvalidFullTransactionId);
		while (npacks < PACKS_PER_PASS && cursor_next_stored(cursor))
		{
			if (cursor->sign != SIGN_PACK)
				continue;
			simple_table_tuple_delete(pruner->log, &cursor->stored->tts_tid,
									  pruner->snapshot);
			while (cursor_next_packed(cursor))
			{
				slot_getallattrs(cursor->row);
				appender_add(appender, cursor->row->tts_values, cursor->row->tts_isnull);
			}
			npacks++;
		}
		appender_close(appender);
		CommandCounterIncrement();
	}
	pruner_close(pruner);
	return npacks > 0;
}

static int64
prune_locked(Oid relid, bool *changed)
{
	Pruner *pruner = pruner_open(relid);
	int64 limit = (int64) max_log_size * 1024;
	bool too_large;

	if (pruner == NULL)
		return 0;
	too_large = log_bytes(pruner->log) > limit;
	if (too_large)
		abandon_laggards(pruner, limit);
	expire(pruner,
		   too_large ? history_now() : GetCurrentTimestamp() - history_retention(relid));
	pruner_close(pruner);

	if (too_large)
		compact(relid, limit / 2);
	*changed = index_packs(relid) || pruner->changed;
	return pruner->removed;
}

int64
changelog_prune(Oid relid)
{
	bool changed = false;
	int64 removed;

	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return 0;
	changelog_sync(relid);
	if (!log_try_lock(relid, LOG_LOCK_HOLD, ExclusiveLock))
		return 0;
	removed = prune_locked(relid, &changed);
	if (!changed)
		log_unlock(relid, LOG_LOCK_HOLD, ExclusiveLock);
	return removed;
}

static void
expire_everything(Oid relid)
{
	Pruner *pruner = pruner_open(relid);

	pruner->abandoned = pruner->holding;
	pruner->holding = NIL;
	expire(pruner, history_now());
	pruner_close(pruner);
}

/* Erase the log's rows, also from its files.  Readers that needed any meet a cut. */
static void
purge(Oid relid)
{
	log_lock(relid, LOG_LOCK_HOLD, ExclusiveLock);
	if (!log_of(relid).active)
		return;

	/* Do most of the work before writers have to wait. */
	expire_everything(relid);
	LockRelationOid(log_of(relid).table, AccessExclusiveLock);
	expire_everything(relid);
	refill_log(relid, spool_log(relid, PG_INT64_MAX));
	RemoveStatistics(log_of(relid).table, 0);
	track_end_history(relid);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_prune);
Datum
protonbase_prune(PG_FUNCTION_ARGS)
{
	int64 removed = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("prune()");
	foreach(cell, changelog_tracked())
	{
		Oid relid = lfirst_oid(cell);

		if (get_rel_relkind(relid) == '\0' || compat_owns_relation(relid, GetUserId()))
			removed += changelog_prune(relid);
	}
	PG_RETURN_INT64(removed);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_purge_history);
Datum
protonbase_purge_history(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	bool any = false;
	ListCell *cell;

	PreventCommandIfReadOnly("purge_history()");
	if (get_rel_relkind(relid) == '\0')
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	if (!compat_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));

	foreach(cell, hierarchy_members(relid, AccessShareLock))
	{
		any |= OidIsValid(log_of(lfirst_oid(cell)).table);
		purge(lfirst_oid(cell));
	}
	if (!any)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("\"%s\" has no history of its own", get_rel_name(relid)),
						errhint("protonbase.tables lists the relations that have.")));
	PG_RETURN_VOID();
}
