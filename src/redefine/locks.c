/*
 * locks.c
 *		Taking strong locks without keeping others in the queue.
 *
 * A request for an exclusive lock waits for the longest reader, and all later readers
 * wait behind it.  So we queue for a moment at a time, and let them pass in between.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog/setting.h"
#include "redefine/internal.h"

/* In milliseconds.  Our deadlock check comes first, so that the victim is this process.
 */
#define QUEUE_TIME "80"
#define DEADLOCK_TIME "20"
#define SHORTEST_PAUSE 10
#define LONGEST_PAUSE 500

/* So many in a row must involve a lock that we held before, and cannot give back. */
#define MAX_DEADLOCKS 20

typedef struct Try
{
	void (*take)(void *arg, int round);
	void *arg;
	int round;
} Try;

static void
try_briefly(void *arg)
{
	Try *try = arg;

	set_meanwhile("lock_timeout", QUEUE_TIME);
	set_config_option("deadlock_timeout", DEADLOCK_TIME, PGC_SUSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	try->take(try->arg, try->round);
}

void
pause_for(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 milliseconds, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

void
lock_politely(void (*take)(void *arg, int round), void *arg)
{
	TimestampTz start = GetCurrentTimestamp();
	long pause = SHORTEST_PAUSE;
	int deadlocks = 0;
	ErrorData *error;

	for (Try try = {take, arg, 0}; (error = attempt(try_briefly, &try)) != NULL;
		 try.round++)
	{
		bool is_deadlock = error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;

		deadlocks = is_deadlock ? deadlocks + 1 : 0;
		if ((!is_deadlock && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE) ||
			deadlocks == MAX_DEADLOCKS ||
			(LockTimeout > 0 &&
			 TimestampDifferenceExceeds(start, GetCurrentTimestamp(), LockTimeout)))
			ReThrowError(error);
		FreeErrorData(error);
		pause = is_deadlock ? SHORTEST_PAUSE : Min(2 * pause, LONGEST_PAUSE);
		pause_for(pause);
	}
}
