/*
 * backlog.c
 *		How far readers are behind, for monitoring.
 *
 * Nothing here locks a tracked relation, or queues for a log that is locked.
 */
#include "postgres.h"

#include "access/table.h"
#include "storage/lmgr.h"

#include "changelog/internal.h"

/* The relation's log; NULL if it has none, or if we would have to wait for it. */
static Relation
open_if_free(Oid relid)
{
	LogRow *row = state_log(relid, NULL);
	Relation log;

	if (row == NULL || !row->active ||
		!ConditionalLockRelationOid(row->log, AccessShareLock))
		return NULL;
	log = try_table_open(row->log, AccessShareLock);
	UnlockRelationOid(row->log, AccessShareLock);
	return log;
}

Backlog
changelog_backlog(Oid relid, const LogPosition *since, Snapshot snapshot)
{
	Relation log = open_if_free(relid);
	Backlog backlog = {.oldest = DT_NOEND};
	FullTransactionId timed = InvalidFullTransactionId;
	bool cut = false;
	LogCursor cursor;

	if (log == NULL)
		return (Backlog){-1, DT_NOBEGIN};
	cursor_open(&cursor, log, log_xid_index(log), snapshot);
	cursor_seek_unseen(&cursor, since);
	for (; cursor_skim(&cursor); backlog.changes++)
	{
		cut |= cursor.sign == SIGN_CUT;
		if (!FullTransactionIdEquals(cursor.xid, timed))
		{
			TimestampTz time = commit_time_of(cursor.xid, snapshot);

			backlog.oldest = Min(backlog.oldest, time);
			timed = cursor.xid;
		}
	}
	cursor_close(&cursor);
	table_close(log, AccessShareLock);
	if (cut)
		backlog.changes = -1;
	return backlog;
}

int64
changelog_bytes(Oid relid)
{
	Relation log = open_if_free(relid);
	int64 bytes;

	if (log == NULL)
		return -1;
	bytes = log_bytes(log);
	table_close(log, AccessShareLock);
	return bytes;
}
