/*
 * capture.c
 *		Beginning to track tables in a transaction of its own.
 *
 * Creating a trigger keeps writers away until its transaction ends, and ours has yet to
 * run the view's whole query.  So a helper process creates the triggers, with a dormant
 * log, and commits at once.  It then waits for us, and removes what we have not come to
 * need.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "redefine/internal.h"
#include "worker/worker.h"

/* The helper's bgw_extra holds their OIDs, and then InvalidOid. */
#define MAX_TABLES ((int) (BGW_EXTRALEN / sizeof(Oid)) - 1)

#define POLL_INTERVAL 10 /* milliseconds */
#define UNDO_POLLS 100

PGDLLEXPORT void protonbase_capture_main(Datum database);

static void
pause_briefly(void)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 POLL_INTERVAL, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* ---- In the helper ---- */

static void
lock_out_writers(LockTry *try, int deadlocks, void *relid)
{
	take_hierarchy(try, *(Oid *) relid, ShareRowExclusiveLock);
}

static bool
create_log(Oid relid)
{
	lock_politely(lock_out_writers, &relid);
	changelog_create(relid);
	return true;
}

static bool
in_transaction(bool (*work)(Oid relid), Oid relid)
{
	bool done;

	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	done = !catalog_is_installed() || work(relid);
	PopActiveSnapshot();
	CommitTransactionCommand();
	return done;
}

void
protonbase_capture_main(Datum database)
{
	Oid relids[MAX_TABLES + 1];

	memcpy(relids, MyBgworkerEntry->bgw_extra, sizeof(relids));
	background_start(DatumGetObjectId(database));
	SetConfigOption("lock_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	for (int i = 0; OidIsValid(relids[i]); i++)
		in_transaction(create_log, relids[i]);
	for (int i = 0; OidIsValid(relids[i]); i++)
		while (!in_transaction(changelog_try_release, relids[i]))
			pause_briefly();
}

/* ---- In the session ---- */

/* Would the helper have to wait for our own transaction? */
static bool
is_locked_by_us(Oid relid)
{
	bool locked = false;
	ListCell *cell;

	foreach(cell, hierarchy_members(relid, AccessShareLock))
	{
		Relation member = table_open(lfirst_oid(cell), NoLock);

		locked |= CheckRelationLockedByMe(member, RowExclusiveLock, true);
		table_close(member, NoLock);
	}
	return locked;
}

static bool
has_stopped(BackgroundWorkerHandle *helper)
{
	pid_t pid;

	return GetBackgroundWorkerPid(helper, &pid) == BGWH_STOPPED;
}

/* We wait for the writers ourselves, so that the server sees it if they wait for us. */
static void
await_log(Oid relid, BackgroundWorkerHandle *helper)
{
	while (!changelog_exists(relid) && !has_stopped(helper))
	{
		ListCell *cell;

		pause_briefly();
		foreach(cell, hierarchy_members(relid, NoLock))
		{
			LOCKTAG tag;

			SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(cell));
			WaitForLockers(tag, ShareLock, false);
		}
		AcceptInvalidationMessages();
	}
}

void
capture_ahead(const List *relids, BackgroundWorkerHandle **helper)
{
	BackgroundWorker worker =
		describe_worker("protonbase capture helper", "protonbase_capture_main");
	Oid untracked[MAX_TABLES + 1] = {0};
	int count = 0;
	ListCell *cell;

	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);

		changelog_hold(relid);
		if (count < MAX_TABLES && !changelog_exists(relid) && !is_locked_by_us(relid))
			untracked[count++] = relid;
	}
	worker.bgw_main_arg = ObjectIdGetDatum(MyDatabaseId);
	memcpy(worker.bgw_extra, untracked, sizeof(untracked));
	if (count == 0 || !RegisterDynamicBackgroundWorker(&worker, helper))
		return;
	PG_TRY();
	{
		for (int i = 0; i < count; i++)
			await_log(untracked[i], *helper);
	}
	PG_CATCH();
	{
		/* Pruning drops any log that it has made. */
		TerminateBackgroundWorker(*helper);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

void
capture_await_undo(BackgroundWorkerHandle *helper)
{
	for (int polls = 0; polls < UNDO_POLLS && !has_stopped(helper); polls++)
		pause_briefly();
}
