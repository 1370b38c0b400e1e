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

static void
delete_rows(Relation table, Oid view, int slot)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], HISTORY_VIEW + 1, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(view));
	ScanKeyInit(&keys[1], HISTORY_SLOT + 1, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(slot));
	list_free(RelationGetIndexList(table)); /* sets rd_pkindex */
	scan = systable_beginscan(table, table->rd_pkindex, true, latest,
							  slot == ALL_SLOTS ? 1 : 2, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		CatalogTupleDelete(table, &tuple->t_self);
	systable_endscan(scan);
	UnregisterSnapshot(latest);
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
