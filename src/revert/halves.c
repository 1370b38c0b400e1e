/*
 * halves.c
 *		Refusing a condition that chooses one half of an update.
 *
 * With no key, the two versions of an updated row are unrelated, so a condition may meet
 * only one.  The row would then be lost, or be there twice.  We cannot pair them, but can
 * count the chosen rows that came from statements which both removed and added rows.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "revert/internal.h"

static int64
count_keyless(const Reversal *reversal, Bag *rows)
{
	int64 count = 0;

	foreach_row(scan, rows)
		count += !has_identity(reversal, scan.row);
	return count;
}

static void
end_statement(Delta *statement, Delta *updates)
{
	if (statement->deleted->count > 0 && statement->inserted->count > 0)
	{
		bag_add_all(updates->deleted, statement->deleted);
		bag_add_all(updates->inserted, statement->inserted);
	}
	bag_clear(statement->deleted);
	bag_clear(statement->inserted);
}

/* The inverse of the period's updates to rows with no key, not netted. */
static Delta *
keyless_updates(const Job *job, const Reversal *reversal)
{
	Delta *updates = delta_create(job->bags, reversal->desc);
	Delta *statement = delta_create(job->bags, reversal->desc);
	LogScan *scan = reversal_scan(reversal, job->after, job->until, job->snapshot);
	TupleTableSlot *narrow = MakeSingleTupleTableSlot(reversal->desc, &TTSOpsVirtual);
	FullTransactionId xid = InvalidFullTransactionId;
	int32 command = 0;
	TupleTableSlot *row;
	int sign;

	while ((row = changelog_scan_next(scan, &sign)) != NULL)
	{
		if (!FullTransactionIdEquals(xid, changelog_scan_xid(scan)) ||
			command != changelog_scan_command(scan))
			end_statement(statement, updates);
		xid = changelog_scan_xid(scan);
		command = changelog_scan_command(scan);
		if (!has_identity(reversal, reversal_narrow(reversal, row, narrow)))
			bag_add(sign > 0 ? statement->deleted : statement->inserted, narrow);
	}
	end_statement(statement, updates);
	reversal_close_scan(reversal, scan);
	return updates;
}

/* Updates that keep rows on their side of the condition add as many as they remove. */
static int64
count_meeting(const Reversal *reversal, Bag *rows, const char *condition)
{
	Bag *visible = reversal_visible(reversal, rows, bag_create(rows->pool, rows->desc));

	return rows_meeting(reversal, visible, condition)->count;
}

void
check_no_half_updates(const Job *job, const Reversal *reversal, const Delta *all,
					  const Delta *chosen, const char *condition)
{
	int64 deletes = count_keyless(reversal, chosen->deleted);
	int64 inserts = count_keyless(reversal, chosen->inserted);
	bool loses = deletes > inserts;
	int64 fewer = Min(deletes, inserts);
	Delta *updates;
	Bag *met;
	Bag *missed;

	/* The other halves would be among the rows that were left out. */
	if (deletes == inserts ||
		count_keyless(reversal, loses ? all->inserted : all->deleted) == fewer)
		return;
	updates = keyless_updates(job, reversal);
	met = loses ? updates->deleted : updates->inserted;
	missed = loses ? updates->inserted : updates->deleted;
	if (rows_matching(reversal, loses ? chosen->deleted : chosen->inserted, met)->count >
			fewer &&
		count_meeting(reversal, met, condition) >
			count_meeting(reversal, missed, condition))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("the condition meets updated rows of \"%s\" only as they %s",
						reversal_name(reversal), loses ? "are now" : "were then"),
				 errdetail("They have no key by which to find their other versions, so "
						   "they would be %s.",
						   loses ? "deleted" : "there twice"),
				 errhint("Give a condition that both versions meet, or use "
						 "protonbase.undo().")));
}
