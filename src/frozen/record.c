/*
 * record.c
 *		The table protonbase_store.frozen_views.
 *
 * Only the holder of a view's refresh lock changes its row.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/extension.h"
#include "frozen/frozen.h"

#define RECORDS catalog_relation("frozen_views")

enum
{
	RECORD_VIEW,
	RECORD_HORIZON,
	RECORD_PURGED,
	RECORD_LATE_CHANGES,
	RECORD_LATE_INSERTS,
	RECORD_LAST_LATE_AT,
	RECORD_DISCREPANCY,
	RECORD_CONDITION,
	RECORD_COLUMNS
};

static HeapTuple
fetch_row(Oid view, Snapshot snapshot)
{
	return catalog_is_current() ? catalog_fetch(RECORDS, view, snapshot) : NULL;
}

FrozenRecord *
frozen_record_fetch(Oid view, Snapshot snapshot)
{
	HeapTuple row = fetch_row(view, snapshot);
	Datum values[RECORD_COLUMNS];
	bool nulls[RECORD_COLUMNS];
	FrozenRecord *record;

	if (row == NULL)
		return NULL;
	catalog_deform(row, values, nulls);
	record = palloc(sizeof(FrozenRecord));
	*record =
		(FrozenRecord){.view = view,
					   .horizon = DatumGetTimestampTz(values[RECORD_HORIZON]),
					   .purged = DatumGetTimestampTz(values[RECORD_PURGED]),
					   .late_changes = DatumGetInt64(values[RECORD_LATE_CHANGES]),
					   .late_inserts = DatumGetInt64(values[RECORD_LATE_INSERTS]),
					   .last_late_at = DatumGetTimestampTz(values[RECORD_LAST_LATE_AT]),
					   .discrepancy = DatumGetUInt64(values[RECORD_DISCREPANCY]),
					   .condition = TextDatumGetCString(values[RECORD_CONDITION])};
	return record;
}

void
frozen_record_store(const FrozenRecord *record)
{
	Datum values[RECORD_COLUMNS] = {
		[RECORD_VIEW] = ObjectIdGetDatum(record->view),
		[RECORD_HORIZON] = TimestampTzGetDatum(record->horizon),
		[RECORD_PURGED] = TimestampTzGetDatum(record->purged),
		[RECORD_LATE_CHANGES] = Int64GetDatum(record->late_changes),
		[RECORD_LATE_INSERTS] = Int64GetDatum(record->late_inserts),
		[RECORD_LAST_LATE_AT] = TimestampTzGetDatum(record->last_late_at),
		[RECORD_DISCREPANCY] = UInt64GetDatum(record->discrepancy),
		[RECORD_CONDITION] = CStringGetTextDatum(record->condition)};

	catalog_put(RECORDS, fetch_row(record->view, NULL), values, NULL);
	CommandCounterIncrement();
}

void
frozen_record_delete(Oid view)
{
	catalog_delete(fetch_row(view, NULL));
	CommandCounterIncrement();
}
