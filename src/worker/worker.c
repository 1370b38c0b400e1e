/*
 * worker.c
 *		The life of a worker in one database: rounds of the tasks that are due.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "worker/internal.h"

/*
 * A locked table must not keep a worker, or the locks that it has, for long.  This is
 * also far below deadlock_timeout, so in a deadlock we are the one to give way.
 */
#define LOCK_TIMEOUT "100ms"

/* Every database is looked at this often, whatever it says is due. */
#define VISIT_INTERVAL SECONDS(60)

/* How long a second worker stays in a database that has not needed two. */
#define SPARE_PATIENCE SECONDS(10)

/*
 * Reading the schedule costs as much as there are views, and a round may have one task.
 * So it is read again only when this share of its tasks has come up, or on news.
 */
#define REREADING_DIVISOR 4

typedef struct Schedule
{
	MemoryContext context;
	List *tasks;
	bool has_views;
	int prune_interval;		/* as it was then */
	int credit;				/* how many more tasks may come up */
	TimestampTz expires_at; /* in any case */
} Schedule;

static uint32 ticket;

/* Our post, with the office entered.  If the launcher that gave it has gone, so do we. */
static Post *
enter_post(Office **office)
{
	*office = office_enter();
	for (int i = 0; i < max_workers; i++)
		if ((*office)->posts[i].ticket == ticket)
			return &(*office)->posts[i];
	office_leave();
	proc_exit(0);
}

static Oid
own_database(void)
{
	Office *office;
	Oid database = enter_post(&office)->database;

	office_leave();
	return database;
}

/* Say that we are about to look at the schedule.  Has it changed since we last did? */
static bool
report_awake(void)
{
	Office *office;
	Post *post = enter_post(&office);
	bool woken = post->woken;

	post->latch = MyLatch;
	post->woken = false;
	office_leave();
	return woken;
}

typedef struct Standing
{
	bool dismissed;
	bool is_spare; /* an older worker of this database is idle */
} Standing;

/* Publish the earliest due time of the tasks, other than the one in hand, if any. */
static Standing
report(const List *tasks, const Task *in_hand, TimestampTz *due)
{
	Standing standing = {0};
	Office *office;
	Post *own;
	ListCell *cell;

	*due = GetCurrentTimestamp() + VISIT_INTERVAL;
	foreach(cell, tasks)
		if (lfirst(cell) != in_hand)
			*due = Min(*due, ((Task *) lfirst(cell))->due);

	own = enter_post(&office);
	own->busy = in_hand != NULL;
	standing.dismissed = own->dismissed;
	for (Post *post = office->posts; post < office->posts + max_workers; post++)
	{
		if (post->database != MyDatabaseId)
			continue;
		post->due = own->woken ? Min(own->due, *due) : *due;
		standing.is_spare |= !post->busy && (int32) (post->ticket - ticket) < 0;
	}
	office_leave();
	return standing;
}

/* Read the schedule again if it may be out of date. */
static void
update_schedule(Schedule *schedule)
{
	MemoryContext caller;

	if (!report_awake() && schedule->credit > 0 &&
		schedule->prune_interval == prune_interval &&
		GetCurrentTimestamp() < schedule->expires_at)
		return;
	MemoryContextReset(schedule->context);
	caller = MemoryContextSwitchTo(schedule->context);
	schedule->tasks = schedule_read(&schedule->has_views);
	MemoryContextSwitchTo(caller);
	schedule->prune_interval = prune_interval;
	schedule->credit = list_length(schedule->tasks) / REREADING_DIVISOR;
	schedule->expires_at = GetCurrentTimestamp() + VISIT_INTERVAL;
}

/* Do what was due when the round began. */
static void
perform_round(Schedule *schedule)
{
	TimestampTz began_at;
	TimestampTz due;
	ListCell *cell;

	update_schedule(schedule);
	began_at = GetCurrentTimestamp();
	foreach(cell, schedule_round(schedule->tasks, began_at))
	{
		Task *task = lfirst(cell);

		schedule->credit--;
		if (!task_review(task) || !task_claim(task))
			continue;
		report(schedule->tasks, task, &due);
		task_perform(task, began_at);
	}
}

void
protonbase_worker_main(Datum arg)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "protonbase round",
												  ALLOCSET_DEFAULT_SIZES);
	Schedule schedule = {AllocSetContextCreate(TopMemoryContext, "protonbase schedule",
											   ALLOCSET_DEFAULT_SIZES)};
	TimestampTz needed_at = GetCurrentTimestamp();

	ticket = DatumGetUInt32(arg);
	background_start(own_database());
	SetConfigOption("lock_timeout", LOCK_TIMEOUT, PGC_SUSET, PGC_S_OVERRIDE);

	for (;;)
	{
		Standing standing;
		TimestampTz due;

		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
		perform_round(&schedule);

		standing = report(schedule.tasks, NULL, &due);
		if (!standing.is_spare)
			needed_at = GetCurrentTimestamp();
		if (!schedule.has_views || standing.dismissed ||
			GetCurrentTimestamp() > needed_at + SPARE_PATIENCE)
			proc_exit(0);

		/* Autovacuum goes by these counts, so the last ones must not stay with us. */
		pgstat_report_stat(due > GetCurrentTimestamp() + SECONDS(1));
		pgstat_report_activity(STATE_IDLE, NULL);
		background_sleep(due);
	}
}
