/*
 * launcher.c
 *		Starting workers where they are needed, and ending those that are in the way.
 *
 * A database gets a worker when its next task is due, and one more whenever a task is
 * late because all of its workers are busy.  When there are too few to go round, the
 * one that has stayed longest is dismissed, and databases take turns.
 *
 * The launcher also sends the heartbeats on which time travel on a standby relies.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "changelog/changelog.h"
#include "worker/internal.h"

/* How often we look around while there are workers, and for new databases. */
#define TICK MILLISECONDS(50)
#define SURVEY_INTERVAL SECONDS(1)

/* How late a task must be to deserve a second worker. */
#define GRACE MILLISECONDS(100)

/* When to try again, if a worker dies without having said when it is due. */
#define RETRY_DELAY SECONDS(5)

/* How long a database must have gone unserved before we say so, and say so again. */
#define COMPLAINT_DELAY SECONDS(60)

typedef struct Database
{
	Oid oid;
	TimestampTz due;
	TimestampTz surveyed_at;

	/* As of the latest take_stock() */
	int workers;
	int busy;
} Database;

static HTAB *databases;
static BackgroundWorkerHandle **handles; /* by post */

static Database *
find_database(Oid oid)
{
	return hash_search(databases, &oid, HASH_FIND, NULL);
}

/* A database that is new to us may be a copy, with schedules: it is due at once. */
static void
note_database(Oid oid, TimestampTz now)
{
	bool found;
	Database *database = hash_search(databases, &oid, HASH_ENTER, &found);

	if (!found)
		*database = (Database){.oid = oid, .due = now};
	database->surveyed_at = now;
}

/* Bring our table in line with the databases that accept connections. */
static void
survey_databases(TimestampTz now)
{
	HASH_SEQ_STATUS status;
	Database *database;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		Form_pg_database row = (Form_pg_database) GETSTRUCT(tuple);

		if (row->datallowconn && !database_is_invalid_form(row))
			note_database(row->oid, now);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();

	hash_seq_init(&status, databases);
	while ((database = hash_seq_search(&status)) != NULL)
		if (database->surveyed_at != now)
			hash_search(databases, database, HASH_REMOVE, NULL);
}

/*
 * Is a command waiting to have the database to itself, to drop, copy, rename or move
 * it?  Each of them holds a lock that keeps new connections out.
 */
static bool
is_claimed(Oid database)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, true);
	return false;
}

static Post
read_post(int number)
{
	Post post = office_enter()->posts[number];

	office_leave();
	return post;
}

static void
vacate(int number)
{
	Post *post = &office_enter()->posts[number];
	Database *database = find_database(post->database);

	if (database != NULL)
		database->due = post->woken ? Min(post->due, GetCurrentTimestamp()) : post->due;
	*post = (Post){InvalidOid};
	office_leave();
	pfree(handles[number]);
	handles[number] = NULL;
}

/* Returns how many workers there still are. */
static int
check_on_workers(void)
{
	int count = 0;

	for (int i = 0; i < max_workers; i++)
	{
		Oid database = read_post(i).database;
		pid_t pid;

		if (handles[i] == NULL)
			continue;
		if (GetBackgroundWorkerPid(handles[i], &pid) == BGWH_STOPPED)
			vacate(i);
		else if (find_database(database) == NULL || is_claimed(database))
			TerminateBackgroundWorker(handles[i]);
		count += handles[i] != NULL;
	}
	return count;
}

static bool
is_requested(const Office *office, Oid database)
{
	for (int i = 0; i < office->nrequests; i++)
		if (i == MAX_WAKE_REQUESTS || office->requests[i] == database)
			return true;
	return false;
}

/* Count each database's workers, and pass on the requests to wake it. */
static void
take_stock(TimestampTz now)
{
	Office *office = office_enter();
	HASH_SEQ_STATUS status;
	Database *database;

	hash_seq_init(&status, databases);
	while ((database = hash_seq_search(&status)) != NULL)
	{
		database->workers = database->busy = 0;
		if (is_requested(office, database->oid))
			database->due = Min(database->due, now);
	}
	for (Post *post = office->posts; post < office->posts + max_workers; post++)
	{
		if ((database = find_database(post->database)) == NULL)
			continue;
		if (is_requested(office, post->database))
		{
			post->woken = true;
			post->due = Min(post->due, now);
			if (post->latch != NULL)
				SetLatch(post->latch);
		}
		database->due = post->due;
		database->workers++;
		database->busy += post->busy;
	}
	office->nrequests = 0;
	office_leave();
}

static TimestampTz
needs_worker_at(const Database *database)
{
	if (database->workers == 0)
		return database->due;
	return database->busy == database->workers ? database->due + GRACE : DT_NOEND;
}

/* Those without any worker come first, then those that have waited longest. */
static int
compare_need(const ListCell *a, const ListCell *b)
{
	const Database *left = lfirst(a);
	const Database *right = lfirst(b);

	if (left->workers != right->workers)
		return left->workers - right->workers;
	return timestamp_cmp_internal(left->due, right->due);
}

/* Also brings *wake_at forward to when the next of the others will need one. */
static List *
databases_in_need(TimestampTz now, TimestampTz *wake_at)
{
	HASH_SEQ_STATUS status;
	Database *database;
	List *needy = NIL;

	hash_seq_init(&status, databases);
	while ((database = hash_seq_search(&status)) != NULL)
	{
		TimestampTz time = needs_worker_at(database);

		if (time <= now)
			needy = lappend(needy, database);
		*wake_at = Min(*wake_at, time <= now ? now + TICK : time);
	}
	list_sort(needy, compare_need);
	return needy;
}

/* Returns false if we, or the server, have no room for another. */
static bool
start_worker(Database *database, TimestampTz now)
{
	BackgroundWorker worker =
		describe_worker("protonbase worker", "protonbase_worker_main");
	Post post = {.database = database->oid, .due = now + RETRY_DELAY};
	Office *office;
	int number = 0;

	while (number < max_workers && handles[number] != NULL)
		number++;
	if (number == max_workers)
		return false;

	office = office_enter();
	post.ticket = ++office->last_ticket;
	office->posts[number] = post;
	office_leave();

	worker.bgw_main_arg = UInt32GetDatum(post.ticket);
	worker.bgw_notify_pid = MyProcPid;
	if (RegisterDynamicBackgroundWorker(&worker, &handles[number]))
		return true;
	office_enter()->posts[number] = (Post){InvalidOid};
	office_leave();
	return false;
}

/* An idle worker is the one to spare, and of those the one that came first. */
static bool
should_leave_before(const Post *post, const Post *other)
{
	if (post->busy != other->busy)
		return other->busy;
	return (int32) (post->ticket - other->ticket) < 0;
}

/* Dismiss one worker, unless one is about to go.  Returns false if there are none. */
static bool
make_room(const Database *needy)
{
	Office *office = office_enter();
	Post *chosen = NULL;
	bool any = false;

	for (Post *post = office->posts; post < office->posts + max_workers; post++)
	{
		any |= OidIsValid(post->database);
		if (OidIsValid(post->database) && post->database != needy->oid &&
			!(post->busy && (post->dismissed || needy->workers > 0)) &&
			(chosen == NULL || should_leave_before(post, chosen)))
			chosen = post;
	}
	if (chosen != NULL && !chosen->dismissed)
	{
		chosen->dismissed = true;
		if (chosen->latch != NULL)
			SetLatch(chosen->latch);
	}
	office_leave();
	return any;
}

static void
complain_of_no_room(const Database *database, TimestampTz now)
{
	static TimestampTz complained_at = 0;

	if (now < Max(database->due, complained_at) + COMPLAINT_DELAY)
		return;
	complained_at = now;
	ereport(WARNING,
			(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			 errmsg("could not start a worker to refresh views and prune change logs"),
			 errhint("Increase max_worker_processes.")));
}

static void
serve_databases(List *needy, TimestampTz now)
{
	ListCell *cell;

	foreach(cell, needy)
	{
		Database *database = lfirst(cell);

		if (is_claimed(database->oid) || start_worker(database, now))
			continue;
		if (!make_room(database))
			complain_of_no_room(database, now);
		break;
	}
	list_free(needy);
}

/* The next launcher could not look after our workers. */
static void
close_office(int code, Datum arg)
{
	Office *office;

	LWLockReleaseAll();
	for (int i = 0; i < max_workers; i++)
		if (handles[i] != NULL)
			TerminateBackgroundWorker(handles[i]);
	office = office_enter();
	office->launcher = NULL;
	memset(office->posts, 0, sizeof(Post) * max_workers);
	office_leave();
}

void
protonbase_launcher_main(Datum arg)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Database)};
	TimestampTz surveyed_at = 0;

	background_start(InvalidOid);
	while (max_workers == 0)
		background_sleep(heartbeat_send());

	databases = hash_create("protonbase databases", 16, &control, HASH_ELEM | HASH_BLOBS);
	handles = MemoryContextAllocZero(TopMemoryContext, sizeof(*handles) * max_workers);
	before_shmem_exit(close_office, (Datum) 0);
	office_enter()->launcher = MyLatch;
	office_leave();

	for (;;)
	{
		TimestampTz now = GetCurrentTimestamp();
		TimestampTz wake_at = now + SURVEY_INTERVAL;
		TimestampTz next_heartbeat = heartbeat_send();
		bool requested = office_enter()->nrequests > 0;

		office_leave();
		if (requested || now < surveyed_at || now >= surveyed_at + SURVEY_INTERVAL)
			survey_databases(surveyed_at = now);
		MemoryContextSwitchTo(TopMemoryContext);
		if (check_on_workers() > 0)
			wake_at = now + TICK;
		take_stock(now);
		serve_databases(databases_in_need(now, &wake_at), now);
		background_sleep(Min(wake_at, next_heartbeat));
	}
}
