/*
 * monitor.c
 *		The rows of the view protonbase.tables.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "changelog/internal.h"
#include "compat.h"

enum
{
	TABLE_NAME,
	CAPTURE,
	RETENTION,
	SINCE,
	LOG_BYTES,
	READERS,
	HELD_BY,
	COLUMNS
};

static bool
may_see(Oid relid)
{
	bool missing = false;

	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		   pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &missing) == ACLCHECK_OK;
}

static const char *
capture_of(Oid relid, bool active)
{
	List *members = state_members(relid);
	bool triggers = members == NIL && !uses_access_method(relid);
	ListCell *cell;

	if (!active)
		return "dormant";
	if (get_rel_relkind(relid) == RELKIND_MATVIEW)
		return "refresh";
	foreach(cell, members)
		triggers |= !uses_access_method(ROW_OF(MemberRow, lfirst(cell))->member);
	return triggers ? "triggers" : "access method";
}

/* An oid[] of the log's readers, or of just those with changes still to read. */
static Datum
list_readers(Oid relid, bool only_holding, Snapshot snapshot)
{
	ArrayBuildState *array = initArrayResult(OIDOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, readers_of(relid))
	{
		Reader *reader = lfirst(cell);

		if (!only_holding ||
			(reader->position != NULL &&
			 changelog_pending(relid, reader->position, snapshot, 1) > 0))
			accumArrayResult(array, ObjectIdGetDatum(reader->oid), false, OIDOID,
							 CurrentMemoryContext);
	}
	return makeArrayResult(array, CurrentMemoryContext);
}

static void
add_row(ReturnSetInfo *result, Oid relid, Snapshot snapshot)
{
	Log log = log_of(relid);
	Relation table = try_table_open(log.table, AccessShareLock);
	TimestampTz since = history_start(relid, snapshot);
	Datum values[COLUMNS];
	bool isnull[COLUMNS] = {[SINCE] = since == DT_NOEND};

	if (table == NULL)
		return;
	values[TABLE_NAME] = ObjectIdGetDatum(relid);
	values[CAPTURE] = CStringGetTextDatum(capture_of(relid, log.active));
	values[RETENTION] = interval_of(history_retention(relid));
	values[SINCE] = TimestampTzGetDatum(since);
	values[LOG_BYTES] = Int64GetDatum(log_bytes(table));
	values[READERS] = list_readers(relid, false, snapshot);
	values[HELD_BY] = list_readers(relid, true, snapshot);
	tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	table_close(table, AccessShareLock);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_tracked_tables);
Datum
protonbase_tracked_tables(PG_FUNCTION_ARGS)
{
	List *relids = changelog_tracked();
	Snapshot latest = register_latest_snapshot();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, relids)
		if (may_see(lfirst_oid(cell)))
			add_row((ReturnSetInfo *) fcinfo->resultinfo, lfirst_oid(cell), latest);
	UnregisterSnapshot(latest);
	return (Datum) 0;
}
