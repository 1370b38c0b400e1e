/*
 * history.c
 *		The record of each view's last refreshes.
 *
 * A view's rows form a ring that its refreshes overwrite in turn, so the table is
 * bounded with nobody to prune it, and no two refreshes write the same row.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "commands/sequence.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "refresh/internal.h"

#define RING_SIZE 1000
#define ALL_SLOTS (-1)

enum
{
	HISTORY_VIEW,
	HISTORY_SLOT,
	HISTORY_ID,
	HISTORY_ACTION,
	HISTORY_REASON,
	HISTORY_STARTED_AT,
	HISTORY_DATA_AS_OF,
	HISTORY_DURATION,
	HISTORY_CHANGES_READ,
	HISTORY_ROWS_INSERTED,
	HISTORY_ROWS_DELETED,
	HISTORY_INPUTS,
	HISTORY_INPUTS_SINCE,
	HISTORY_OUTPUTS_SINCE,
	HISTORY_UNTIL,
	HISTORY_COLUMNS
};

static const char *const action_names[] = {
	[ACTION_NOOP] = "noop", [ACTION_INCREMENTAL] = "incremental", [ACTION_FULL] = "full"};

/* Copies of a view's rows.  A NULL snapshot means the latest. */
static List *
fetch_rows(Relation table, Oid view, int slot, Snapshot snapshot)
{
	Snapshot registered = RegisterSnapshot(snapshot ? snapshot : GetLatestSnapshot());
	List *rows = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], HISTORY_VIEW + 1, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(view));
	ScanKeyInit(&keys[1], HISTORY_SLOT + 1, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(slot));
	list_free(RelationGetIndexList(table)); /* sets rd_pkindex */
	scan = systable_beginscan(table, table->rd_pkindex, true, registered,
							  slot == ALL_SLOTS ? 1 : 2, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	UnregisterSnapshot(registered);
	return rows;
}

static void
delete_rows(Relation table, Oid view, int slot)
{
	ListCell *cell;

	foreach(cell, fetch_rows(table, view, slot, NULL))
		CatalogTupleDelete(table, &((HeapTuple) lfirst(cell))->t_self);
}

/* "before" and "after" are the refresh's snapshot, without and with its own writes. */
void
refresh_history_add(const Refresh *refresh, const LogPosition *before,
					const LogPosition *after)
{
	Relation table = catalog_open("refresh_history", RowExclusiveLock);
	int slot = (int) (refresh->state->refreshes % RING_SIZE);
	Interval duration = {.time = GetCurrentTimestamp() - refresh->started_at};
	bool nulls[HISTORY_COLUMNS] = {[HISTORY_REASON] = refresh->reason == NULL,
								   [HISTORY_INPUTS_SINCE] = refresh->position == NULL};
	Datum values[HISTORY_COLUMNS] = {
		[HISTORY_VIEW] = ObjectIdGetDatum(refresh->view),
		[HISTORY_SLOT] = Int32GetDatum(slot),
		[HISTORY_ID] = Int64GetDatum(nextval_internal(
			get_relname_relid("refresh_ids", catalog_store_schema()), false)),
		[HISTORY_ACTION] = CStringGetTextDatum(action_names[refresh->action]),
		[HISTORY_REASON] =
			refresh->reason ? CStringGetTextDatum(refresh->reason) : (Datum) 0,
		[HISTORY_STARTED_AT] = TimestampTzGetDatum(refresh->started_at),
		[HISTORY_DATA_AS_OF] = TimestampTzGetDatum(refresh->state->data_as_of),
		[HISTORY_DURATION] = IntervalPGetDatum(&duration),
		[HISTORY_CHANGES_READ] = Int64GetDatum(refresh->changes_read),
		[HISTORY_ROWS_INSERTED] = Int64GetDatum(refresh->written.inserted),
		[HISTORY_ROWS_DELETED] = Int64GetDatum(refresh->written.deleted),
		[HISTORY_INPUTS] = oid_list_to_array(refresh->plan->tables),
		[HISTORY_INPUTS_SINCE] =
			refresh->position ? log_position_to_datum(refresh->position) : (Datum) 0,
		[HISTORY_OUTPUTS_SINCE] = log_position_to_datum(before),
		[HISTORY_UNTIL] = log_position_to_datum(after)};

	if (refresh->state->refreshes >= RING_SIZE)
		delete_rows(table, refresh->view, slot);
	CatalogTupleInsert(table, heap_form_tuple(RelationGetDescr(table), values, nulls));
	table_close(table, RowExclusiveLock);
}

void
refresh_history_forget(Oid view)
{
	Relation table = catalog_open("refresh_history", RowExclusiveLock);

	delete_rows(table, view, ALL_SLOTS);
	table_close(table, RowExclusiveLock);
}

/* Read the row of a view's Nth refresh.  Returns false if there is none. */
static bool
read_refresh(Oid view, int64 number, Snapshot snapshot, Datum *values, bool *nulls)
{
	Relation table = catalog_open("refresh_history", AccessShareLock);
	List *rows = fetch_rows(table, view, (int) (number % RING_SIZE), snapshot);

	if (rows != NIL)
		heap_deform_tuple(linitial(rows), RelationGetDescr(table), values, nulls);
	table_close(table, AccessShareLock);
	return rows != NIL;
}

RefreshTiming
refresh_history_latest(const ViewState *state, Snapshot snapshot)
{
	Datum values[HISTORY_COLUMNS];
	bool nulls[HISTORY_COLUMNS];

	if (!read_refresh(state->view, state->refreshes, snapshot, values, nulls))
		return (RefreshTiming){.duration = -1};
	return (RefreshTiming){DatumGetTimestampTz(values[HISTORY_STARTED_AT]),
						   DatumGetIntervalP(values[HISTORY_DURATION])->time};
}

/*
 * Find the first refresh that changed the view and that "since" has not seen.  Returns
 * its inputs, and in *before its old position in them; or NIL if there is no telling.
 */
List *
refresh_history_first_unseen(Oid view, const LogPosition *since, Snapshot snapshot,
							 LogPosition **before)
{
	ViewState *state = view_state_fetch(view, snapshot);
	int64 latest = state ? state->refreshes : 0;
	Datum values[HISTORY_COLUMNS];
	bool nulls[HISTORY_COLUMNS];
	List *inputs = NIL;

	for (int64 number = latest; number > Max(latest - RING_SIZE, 0); number--)
	{
		if (!read_refresh(view, number, snapshot, values, nulls) ||
			log_position_follows(since, log_position_from_datum(values[HISTORY_UNTIL])))
			break;
		if (nulls[HISTORY_INPUTS_SINCE] ||
			DatumGetInt64(values[HISTORY_ROWS_INSERTED]) +
					DatumGetInt64(values[HISTORY_ROWS_DELETED]) ==
				0)
			continue;
		inputs = oid_array_to_list(values[HISTORY_INPUTS]);
		*before = log_position_from_datum(values[HISTORY_INPUTS_SINCE]);
	}
	return inputs;
}
