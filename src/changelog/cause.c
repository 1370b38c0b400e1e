/*
 * cause.c
 *		Why each log was cut, for the messages of those who meet the cut later.
 *
 * The record outlives the cut itself, and the log too, since a stream may come back long
 * after either has gone.  Only the latest cause is kept for each victim.  Transactions on
 * different partitions may cut one log at the same time, so rows are never updated.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "changelog/internal.h"

#define CUTS catalog_relation("cuts")
#define CUT_CAUSE 5

/* The columns before the cause. */
typedef struct CutRow
{
	Oid relid;
	Oid victim;
	FullTransactionId xid;
	TimestampTz cut_at;
} CutRow;

static List *
cuts_of(Oid relid)
{
	if (!catalog_is_current())
		return NIL;
	LockRelationOid(CUTS, AccessShareLock);
	return catalog_lookup(CUTS, catalog_relation("cuts_by_relid"), 1, relid, NULL);
}

static char *
cause_in(HeapTuple cut)
{
	Datum values[CUT_CAUSE];
	bool isnull[CUT_CAUSE];

	if (cut == NULL)
		return NULL;
	catalog_deform(cut, values, isnull);
	return TextDatumGetCString(values[CUT_CAUSE - 1]);
}

/* The latest cut of the log that struck this victim, or NULL. */
static HeapTuple
latest_cut(Oid relid, Oid victim)
{
	HeapTuple latest = NULL;
	ListCell *cell;

	foreach(cell, cuts_of(relid))
	{
		CutRow *row = ROW_OF(CutRow, lfirst(cell));

		if ((row->victim == victim || row->victim == CUT_FOR_ALL) &&
			(latest == NULL || row->cut_at >= ROW_OF(CutRow, latest)->cut_at))
			latest = lfirst(cell);
	}
	return latest;
}

/* Delete the rows that a new one for this victim replaces, and those of gone readers. */
static void
delete_superseded(Oid relid, Oid victim)
{
	ListCell *cell;

	foreach(cell, cuts_of(relid))
	{
		Oid former = ROW_OF(CutRow, lfirst(cell))->victim;

		if (victim == CUT_FOR_ALL || former == victim ||
			(former != CUT_FOR_ALL && former != relid && reader_inputs(former) == NIL))
			catalog_delete(lfirst(cell));
	}
}

void
cause_record(Oid relid, Oid victim, const char *cause)
{
	Datum values[] = {ObjectIdGetDatum(relid), ObjectIdGetDatum(victim),
					  FullTransactionIdGetDatum(GetTopFullTransactionId()),
					  TimestampTzGetDatum(history_now()), CStringGetTextDatum(cause)};

	if (!catalog_is_current())
		return;
	if (log_try_lock(relid, LOG_LOCK_CAUSES, ExclusiveLock))
		delete_superseded(relid, victim);
	catalog_put(CUTS, NULL, values, NULL);
	CommandCounterIncrement();
}

void
cause_announce(Oid relid, const char *cause)
{
	HeapTuple latest = latest_cut(relid, CUT_FOR_ALL);

	/* A statement may cut a log once for each partition. */
	if (latest != NULL && strcmp(cause_in(latest), cause) == 0 &&
		FullTransactionIdEquals(ROW_OF(CutRow, latest)->xid, GetTopFullTransactionId()))
		return;
	cause_record(relid, CUT_FOR_ALL, cause);
	ereport(
		WARNING,
		(errcode(ERRCODE_WARNING),
		 errmsg("the history of \"%s\" is cut, because %s", get_rel_name(relid), cause),
		 errdetail("Time travel cannot reach past the cut. A view that has yet to "
				   "read up to it recomputes once, and such a stream fails.")));
}

void
cause_renew(Oid relid)
{
	char *cause = cause_in(latest_cut(relid, CUT_FOR_ALL));

	if (cause != NULL)
		cause_record(relid, CUT_FOR_ALL, cause);
}

void
cause_forget(Oid relid)
{
	if (cuts_of(relid) != NIL && log_try_lock(relid, LOG_LOCK_CAUSES, ExclusiveLock))
	{
		catalog_delete_all(cuts_of(relid));
		CommandCounterIncrement();
	}
}

const char *
reader_cut_cause(Oid reader, Oid relid)
{
	HeapTuple cut = latest_cut(relid, reader);
	List *inputs;
	LogPosition *position = reader_peek(reader, NULL, &inputs);

	if (log_of(relid).active && !log_is_whole(relid))
		return CAUSE_UNSEEN_DDL;
	if (cut == NULL || (position != NULL &&
						position_sees(position, ROW_OF(CutRow, cut)->xid, PG_INT32_MAX)))
		return NULL;
	return cause_in(cut);
}

const char *
history_cut_cause(Oid relid, TimestampTz start)
{
	HeapTuple cut = latest_cut(relid, relid);
	Snapshot latest;
	TimestampTz time;

	if (log_of(relid).active && !log_is_whole(relid))
		return CAUSE_UNSEEN_DDL;
	if (cut == NULL ||
		start == GetCurrentStatementStartTimestamp() - history_retention(relid))
		return NULL;

	/* Pruning has no commit time, and that of a cut goes when it expires. */
	latest = register_latest_snapshot();
	time = commit_time_of(ROW_OF(CutRow, cut)->xid, latest);
	UnregisterSnapshot(latest);
	if (time == DT_NOEND && !FullTransactionIdEquals(ROW_OF(CutRow, cut)->xid,
													 GetTopFullTransactionIdIfAny()))
		time = ROW_OF(CutRow, cut)->cut_at;
	return time >= start ? cause_in(cut) : NULL;
}
