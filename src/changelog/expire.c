/*
 * expire.c
 *		Deleting the oldest transactions of a log.
 *
 * They go in commit order, up to the first that is too recent or that a reader has yet
 * to read.  A reader that has been abandoned holds nothing back: the first transaction
 * that it needs becomes a cut.  So it must not be reading at the time, or it could move
 * past that one and never learn of the others.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "access/tableam.h"
#include "utils/snapmgr.h"

#include "changelog/pruner.h"
#include "compat.h"

/* The caller has locked out other pruners and new readers.  NULL if there is no log. */
Pruner *
pruner_open(Oid relid)
{
	Relation table = log_open(relid, RowExclusiveLock);
	Pruner *pruner = palloc0(sizeof(Pruner));
	ListCell *cell;

	if (table == NULL)
		return NULL;
	pruner->state = *state_log(relid, NULL);
	pruner->log = table;
	foreach(cell, readers_of(relid))
		if (((Reader *) lfirst(cell))->position != NULL)
			pruner->holding = lappend(pruner->holding, lfirst(cell));
	pruner->snapshot = register_latest_snapshot();
	cursor_open(&pruner->cursor, table, log_xid_index(table), pruner->snapshot);
	return pruner;
}

/* Record how far the log is now pruned, and forget the breaks before that. */
void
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
void
pruner_abandon_laggards(Pruner *pruner, int64 limit)
{
	ListCell *cell;

	foreach(cell, pruner->holding)
	{
		Reader *reader = lfirst(cell);
		int64 bytes = 0;

		cursor_seek_unseen(&pruner->cursor, reader->position);
		while (bytes <= limit && cursor_next_stored(&pruner->cursor))
			bytes += row_bytes(pruner->cursor.stored);
		if (bytes > limit && reader_try_halt(reader))
		{
			pruner->abandoned = lappend(pruner->abandoned, lfirst(cell));
			pruner->holding = foreach_delete_current(pruner->holding, cell);
		}
	}
}

/* Put the cursor on the transaction's first row that the reader has not seen. */
static bool
find_unseen(Pruner *pruner, const Reader *reader, FullTransactionId xid)
{
	const LogPosition *position = reader->position;
	bool own = FullTransactionIdEquals(xid, position->own);

	if (!own && position_sees(position, xid, 0))
		return false;
	cursor_seek_transaction(&pruner->cursor, xid, own ? position->command : 0);
	return cursor_next(&pruner->cursor);
}

/*
 * Does a reader need the transaction, if only for its break?  One that meets a cut needs
 * nothing further.
 */
static bool
is_held(Pruner *pruner, FullTransactionId xid)
{
	ListCell *cell;

	foreach(cell, pruner->holding)
	{
		Reader *reader = lfirst(cell);
		bool has_rows = find_unseen(pruner, reader, xid);

		if (!has_rows && position_sees(reader->position, xid, -1))
			continue;
		if (!has_rows || pruner->cursor.sign != SIGN_CUT || pruner->patient ||
			!reader_try_halt(reader))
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
void
pruner_expire(Pruner *pruner, TimestampTz cutoff)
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
