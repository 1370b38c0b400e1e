/*
 * track.c
 *		Starting, stopping and cutting the log of a relation.
 *
 * A log that only readers need is dormant until the first of them starts, so
 * that a restore does not log the tables that it loads.  It becomes active with
 * a cut, which is where its history begins.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "changelog/internal.h"

/* Both in TopTransactionContext */
static List *deferred_relids = NIL;
static LogPosition *last_break = NULL; /* what we saw at our latest break */

void
track_end_transaction(void)
{
	deferred_relids = NIL;
	last_break = NULL;
}

static void
record_break(Oid relid, bool ends_history)
{
	Snapshot latest;
	MemoryContext caller;

	state_add_break(relid, ends_history);
	commits_note(relid);
	CommandCounterIncrement();

	latest = register_latest_snapshot();
	caller = MemoryContextSwitchTo(TopTransactionContext);
	last_break = log_position_of(latest);
	MemoryContextSwitchTo(caller);
	UnregisterSnapshot(latest);
}

/* Record that older snapshots can no longer read the relation together with its log. */
void
track_break(Oid relid, bool is_cut)
{
	if (!log_of(relid).active)
		return;
	if (is_cut)
		writer_write_cut(relid);
	record_break(relid, is_cut);
}

/* Make history begin again at our commit, with no cut for readers. */
void
track_end_history(Oid relid)
{
	record_break(relid, true);
}

CommandId
history_own_command(Oid relid)
{
	ListCell *cell;

	foreach(cell, last_break ? state_breaks(relid, NULL) : NIL)
		if (FullTransactionIdEquals(ROW_OF(BreakRow, lfirst(cell))->xid, last_break->own))
			return (CommandId) last_break->command;
	return FirstCommandId;
}

void
changelog_cut(Oid relid)
{
	/* A view may have been given new storage. */
	if (OidIsValid(log_of(relid).table) && has_own_rows(relid))
		state_put_member(relid, relid, class_of(relid).relfilenode);
	track_break(relid, true);
}

/* Does "other" see every row of the table that "snapshot" sees? */
static bool
sees_all_rows(Oid relid, Snapshot snapshot, Snapshot other)
{
	Relation table = table_open(relid, AccessShareLock);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
	bool all = true;

	while (all && table_scan_getnextslot(scan, ForwardScanDirection, slot))
		all = table_tuple_satisfies_snapshot(table, slot, other);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(table, NoLock);
	return all;
}

/* Has no other transaction changed the relation since the snapshot? */
static bool
missed_nothing(Oid relid, Snapshot snapshot)
{
	Snapshot latest = register_latest_snapshot();
	SnapshotData old = *snapshot;
	bool same;
	ListCell *cell;

	old.curcid = latest->curcid;
	same = changelog_pending(relid, log_position_of(&old), latest, 1) == 0;
	foreach(cell, state_members(relid))
	{
		Oid member = ROW_OF(MemberRow, lfirst(cell))->member;

		same = same && sees_all_rows(member, latest, &old) &&
			   sees_all_rows(member, &old, latest);
	}
	UnregisterSnapshot(latest);
	return same;
}

/* Has the log lost transactions, since the snapshot, that the snapshot may not see? */
bool
track_outran(Oid relid, Snapshot snapshot)
{
	LogRow *then = state_log(relid, snapshot);
	LogRow *now = state_log(relid, NULL);

	return now != NULL &&
		   (then == NULL ? DT_NOBEGIN : then->pruned_until) != now->pruned_until &&
		   !FullTransactionIdPrecedes(now->pruned_xid,
									  position_horizon(log_position_of(snapshot)));
}

/*
 * Do the relation and its log agree under this snapshot?  Not if it is older
 * than another transaction's break.  A break of our own acted on the latest
 * rows, which is harmless if they are the rows that the snapshot sees.
 */
bool
track_snapshot_fits(Oid relid, Snapshot snapshot)
{
	FullTransactionId newest = log_of(relid).newest_break;
	LogPosition *position;
	bool broke_it = false;
	ListCell *cell;

	if (last_break == NULL &&
		FullTransactionIdPrecedes(newest,
								  widen_xid(snapshot->xmin, ReadNextFullTransactionId())))
		return true;

	position = log_position_of(snapshot);
	foreach(cell, state_breaks(relid, NULL))
	{
		FullTransactionId xid = ROW_OF(BreakRow, lfirst(cell))->xid;

		if (FullTransactionIdEquals(xid, position->own))
			broke_it = true;
		else if (!position_sees(position, xid, 0))
			return false;
	}
	return !broke_it || position_covers(position, last_break) ||
		   missed_nothing(relid, snapshot);
}

/*
 * Wake a dormant log.  This waits for transactions that have written without
 * logging, but blocks none: those that cannot get the lock do log.
 */
void
track_activate(Oid relid)
{
	LogRow *row;

	if (log_of(relid).active || !OidIsValid(log_of(relid).table))
		return;
	log_lock(relid, LOG_LOCK_DORMANT, ShareRowExclusiveLock);
	row = state_log(relid, NULL);
	if (row == NULL || row->active)
		return;
	row->active = true;
	state_put_log(row);
	track_break(relid, true);
}

/* Create a dormant log.  Blocks the relation's writers until we commit. */
static void
start_tracking(Oid relid)
{
	List *members = hierarchy_members(relid, ShareRowExclusiveLock);
	LogRow row = {.relid = relid, .pruned_until = DT_NOBEGIN};
	ListCell *cell;

	if (state_log(relid, NULL) != NULL || changelog_obstacle(relid) != NULL)
		return;
	row.log = layout_create(relid);
	state_put_log(&row);
	foreach(cell, members)
	{
		Oid member = lfirst_oid(cell);

		if (has_own_rows(member))
		{
			state_put_member(relid, member, class_of(member).relfilenode);
			triggers_install(member);
		}
	}
}

static void
forget_commits(Oid relid)
{
	Snapshot latest = register_latest_snapshot();
	CommitScan *scan = commit_scan_begin(relid, DT_NOBEGIN, latest);
	HeapTuple tuple;

	while ((tuple = commit_scan_next(scan, ForwardScanDirection)) != NULL)
		commit_scan_delete(scan, tuple);
	commit_scan_end(scan);
	UnregisterSnapshot(latest);
}

/* Drop the log, and return the member tables, which still have their triggers. */
static List *
drop_log(Oid relid)
{
	List *members = NIL;
	LogRow *row;
	ListCell *cell;

	hierarchy_members(relid, ShareRowExclusiveLock);
	if ((row = state_log(relid, NULL)) == NULL)
		return NIL;
	foreach(cell, state_members(relid))
	{
		members = lappend_oid(members, ROW_OF(MemberRow, lfirst(cell))->member);
		LockRelationOid(llast_oid(members), ShareRowExclusiveLock);
	}
	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(row->log)))
	{
		LockRelationOid(row->log, AccessExclusiveLock);
		store_drop_table(row->log);
	}
	forget_commits(relid);
	state_forget_log(relid);
	return members;
}

static void
release_members(List *members)
{
	ListCell *cell;

	foreach(cell, members)
		if (state_memberships(lfirst_oid(cell)) == NIL)
			triggers_remove(lfirst_oid(cell));
}

/* Replace the log with an empty one that fits the relation as it now is. */
void
track_restart(Oid relid)
{
	bool active = log_of(relid).active;
	List *members = drop_log(relid);

	start_tracking(relid);
	if (active)
		track_activate(relid);
	release_members(members);
}

/* Does the relation ask for history, whether or not anything reads its log? */
static bool
keeps_history(Oid relid)
{
	RelationOptions options = options_of(relid);

	if (options.history_retention >= 0)
		return options.history_retention > 0;
	return options.refresh_mode != REFRESH_MODE_NONE || uses_access_method(relid);
}

static bool
is_wanted(Oid relid)
{
	return (keeps_history(relid) || readers_of(relid) != NIL) &&
		   changelog_obstacle(relid) == NULL;
}

/* Give the relation a log if it needs one and can have one; otherwise drop it. */
void
track_as_needed(Oid relid)
{
	if (is_wanted(relid))
	{
		if (!OidIsValid(log_of(relid).table))
			start_tracking(relid);
		if (keeps_history(relid))
			track_activate(relid);
	}
	else if (state_log(relid, NULL) != NULL)
	{
		/* Wait to learn of any reader that is being created. */
		log_lock(relid, LOG_LOCK_HOLD, ExclusiveLock);
		if (!is_wanted(relid))
			release_members(drop_log(relid));
	}
}

/*
 * Is capture as we left it?  It is unless DDL ran while the library was not
 * loaded, or a tool has edited the catalogs.
 */
bool
track_is_whole(Oid relid)
{
	List *expected = NIL;
	List *recorded = NIL;
	ListCell *cell;

	changelog_lock(relid);
	foreach(cell, hierarchy_members(relid, NoLock))
		if (has_own_rows(lfirst_oid(cell)))
			expected = lappend_oid(expected, lfirst_oid(cell));

	foreach(cell, state_members(relid))
	{
		MemberRow *row = ROW_OF(MemberRow, lfirst(cell));

		if (row->filenode != class_of(row->member).relfilenode ||
			!triggers_are_whole(row->member))
			return false;
		recorded = lappend_oid(recorded, row->member);
	}
	list_sort(expected, list_oid_cmp);
	list_sort(recorded, list_oid_cmp);
	return equal(expected, recorded) && layout_fits(relid, log_of(relid).table);
}

void
changelog_sync(Oid relid)
{
	/* pg_upgrade brings the logs, and our catalog, along as they were. */
	if (IsBinaryUpgrade)
		return;

	track_as_needed(relid);
	if (state_log(relid, NULL) == NULL || log_is_whole(relid))
		return;

	/* Look again when no DDL can be half seen. */
	hierarchy_members(relid, ShareRowExclusiveLock);
	if (!log_is_whole(relid))
		track_restart(relid);
}

/* Have track_as_needed() called when the statement, or else the transaction, ends. */
void
track_later(List *relids)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	deferred_relids = list_concat_unique_oid(deferred_relids, relids);
	MemoryContextSwitchTo(caller);
}

void
track_deferred(void)
{
	List *relids = deferred_relids;
	ListCell *cell;

	deferred_relids = NIL;
	if (relids == NIL || !catalog_is_installed())
		return;

	list_sort(relids, list_oid_cmp);
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, relids)
		track_as_needed(lfirst_oid(cell));
	PopActiveSnapshot();
}
