/*
 * track.c
 *		Starting and stopping the log of a relation.
 *
 * A log that only readers need is dormant until the first of them starts, so
 * that a restore does not log the tables that it loads.  It becomes active with
 * a cut, which is where its history begins.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "changelog/internal.h"
#include "changelog/neighbours.h"

/* In TopTransactionContext. */
static List *deferred_relids = NIL;

void
track_end_transaction(void)
{
	deferred_relids = NIL;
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
	log_break(relid, true);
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

/* A row that has no time yet stays: someone may be filling that in at this moment. */
static void
forget_commits(Oid relid)
{
	Snapshot latest = register_latest_snapshot();
	CommitScan *scan = commit_scan_begin(relid, DT_NOBEGIN, latest);
	HeapTuple tuple;

	while ((tuple = commit_scan_next(scan, ForwardScanDirection)) != NULL &&
		   ROW_OF(CommitRow, tuple)->committed_at != DT_NOEND)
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
	commits_note(relid);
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

	if (is_repack_scratch(relid))
		return false;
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
		/* Wait to learn of any reader that is being created, or option being set. */
		log_lock(relid, LOG_LOCK_HOLD, ExclusiveLock);
		if (!is_wanted(relid))
			LockRelationOid(relid, ShareRowExclusiveLock);
		if (!is_wanted(relid))
			release_members(drop_log(relid));
	}
}

/*
 * Is capture as we left it?  It is unless DDL ran while the library was not
 * loaded, or a tool has edited the catalogs or taken the rows elsewhere.
 */
bool
track_is_whole(Oid relid)
{
	List *expected = NIL;
	List *recorded = NIL;
	ListCell *cell;

	changelog_lock(relid);
	if (changelog_obstacle(relid) != NULL)
		return false;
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
