/*
 * history.c
 *		Which instants of a relation's past can be read, and when.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "miscadmin.h"
#include "replication/walreceiver.h"
#include "storage/latch.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "changelog/internal.h"

#define ACCESS_METHOD_RETENTION USECS_PER_DAY

/* How long a standby gives a commit to arrive, and itself to replay it. */
#define STANDBY_TRANSIT_MS 1000
#define STANDBY_PATIENCE_MS 3000
#define STANDBY_POLL_MS 10

TimestampTz
history_now(void)
{
	commits_start_clock();
	return clock_raise(GetCurrentTimestamp());
}

/* Has this standby replayed all that a primary, to which it is connected, has sent? */
static bool
is_caught_up(void)
{
	XLogRecPtr sent;
	bool streaming;

	SpinLockAcquire(&WalRcv->mutex);
	streaming = WalRcv->walRcvState == WALRCV_STREAMING;
	sent = Max(WalRcv->latestWalEnd, WalRcv->flushedUpto);
	SpinLockRelease(&WalRcv->mutex);
	return streaming && GetXLogReplayRecPtr(NULL) >= sent;
}

TimestampTz
history_settled(void)
{
	return RecoveryInProgress() ? commits_newest(NULL).settled : history_now();
}

/*
 * A replayed commit proves that the past up to its "settled" time is complete.
 * An idle primary sends no proof, so then silence has to stand for it.
 */
static void
wait_for_replay(TimestampTz instant)
{
	static TimestampTz proven = DT_NOBEGIN;
	TimestampTz start = GetCurrentTimestamp();

	while (instant > proven && instant > (proven = history_settled()))
	{
		TimestampTz now = GetCurrentTimestamp();

		if (TimestampDifferenceExceeds(instant, now, STANDBY_TRANSIT_MS) &&
			is_caught_up())
			return;
		if (TimestampDifferenceExceeds(start, now, STANDBY_PATIENCE_MS))
			ereport(
				ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("this standby has not replayed the changes up to %s",
						pstrdup(timestamptz_to_str(instant))),
				 errdetail("Its history is complete up to %s.",
						   timestamptz_to_str(proven)),
				 errhint("Ask for an earlier instant, or retry when it has caught up.")));
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 STANDBY_POLL_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

void
history_settle(TimestampTz instant)
{
	if (RecoveryInProgress())
		wait_for_replay(instant);
	clock_wait(instant);
}

/* In microseconds. */
int64
history_retention(Oid relid)
{
	int64 own = options_of(relid).history_retention;

	if (own >= 0)
		return own;
	return uses_access_method(relid) ? ACCESS_METHOD_RETENTION :
									   default_retention * USECS_PER_SEC;
}

/* history_since(), without checking that the relation's rows suit the snapshot. */
TimestampTz
history_start(Oid relid, Snapshot snapshot)
{
	LogRow *row = state_log(relid, snapshot);
	TimestampTz start;
	ListCell *cell;

	if (row == NULL || !row->active)
		return DT_NOEND;
	start = GetCurrentStatementStartTimestamp() - history_retention(relid);
	start = Max(start, row->pruned_until);
	foreach(cell, state_breaks(relid, snapshot))
	{
		BreakRow *cut = ROW_OF(BreakRow, lfirst(cell));
		TimestampTz time = cut->is_cut ? commit_time_of(cut->xid, snapshot) : DT_NOBEGIN;

		start = Max(start, time);
	}
	return start;
}

TimestampTz
history_since(Oid relid, Snapshot snapshot)
{
	if (!log_of(relid).active || !log_is_whole(relid))
		return DT_NOEND;
	statement_check_settled(relid, snapshot);
	if (!log_fits_snapshot(relid, snapshot))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not read the history of \"%s\" due to a concurrent change",
						get_rel_name(relid)),
				 errhint("The transaction might succeed if retried.")));
	return history_start(relid, snapshot);
}
