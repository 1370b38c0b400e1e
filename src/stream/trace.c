/*
 * trace.c
 *		What one refresh read and wrote.
 *
 * Its row in the refresh history has positions from before and after it.  The
 * changes between them are still in the logs, for as long as history is kept.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "stream/internal.h"
#include "timetravel/timetravel.h"

typedef struct PastRefresh
{
	int64 id;
	Oid view;
	List *inputs;
	LogPosition *inputs_since; /* NULL if the view had no position */
	LogPosition *outputs_since;
	LogPosition *until;
} PastRefresh;

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_refresh_inputs);
PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_refresh_outputs);

/* (Datum) 0 if it is null. */
static Datum
field(Relation history, HeapTuple row, const char *name)
{
	bool is_null;
	Datum value = heap_getattr(row, get_attnum(RelationGetRelid(history), name),
							   RelationGetDescr(history), &is_null);

	return is_null ? (Datum) 0 : value;
}

static LogPosition *
position_field(Relation history, HeapTuple row, const char *name)
{
	Datum value = field(history, row, name);

	return value ? log_position_from_datum(value) : NULL;
}

static PastRefresh
decode_refresh(Relation history, HeapTuple row)
{
	return (PastRefresh){.id = DatumGetInt64(field(history, row, "refresh_id")),
						 .view = DatumGetObjectId(field(history, row, "view")),
						 .inputs = oid_array_to_list(field(history, row, "inputs")),
						 .inputs_since = position_field(history, row, "inputs_since"),
						 .outputs_since = position_field(history, row, "outputs_since"),
						 .until = position_field(history, row, "until")};
}

/* The refresh that argument 1 names.  That of a view which the user may not read is
 * hidden. */
static PastRefresh
find_refresh(FunctionCallInfo fcinfo)
{
	Relation history = catalog_open("refresh_history", AccessShareLock);
	PastRefresh refresh = {0};
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	require_argument(fcinfo, 1, "refresh_id");
	ScanKeyInit(&key, get_attnum(RelationGetRelid(history), "refresh_id"),
				BTEqualStrategyNumber, F_INT8EQ, PG_GETARG_DATUM(1));
	scan = systable_beginscan(history, InvalidOid, false, GetActiveSnapshot(), 1, &key);
	if (HeapTupleIsValid(row = systable_getnext(scan)))
		refresh = decode_refresh(history, row);
	systable_endscan(scan);
	table_close(history, AccessShareLock);

	if (!OidIsValid(refresh.view) ||
		pg_class_aclcheck(refresh.view, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("refresh %lld is not in protonbase.refresh_history",
							   (long long) PG_GETARG_INT64(1)),
						errhint("Pass a refresh_id that it still lists.")));
	return refresh;
}

static void
return_changes(FunctionCallInfo fcinfo, Relation relation, const PastRefresh *refresh,
			   const LogPosition *since)
{
	EventWriter *writer = events_begin(fcinfo, relation, EVENTS_RETRACT);
	LogScan *scan =
		since ? changelog_scan_between(relation, relation_columns(relation), since,
									   refresh->until, GetActiveSnapshot()) :
				NULL;

	if (scan)
		events_from_log(writer, scan, PG_INT64_MAX, NULL);
	if (scan == NULL || changelog_scan_was_cut(scan))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("the change log of \"%s\" does not cover refresh %lld",
					RelationGetRelationName(relation), (long long) refresh->id),
			 errdetail(
				 "The refresh built the view anew, or its changes have been pruned."),
			 errhint("The option history_retention says how long changes are kept.")));
	changelog_scan_end(scan);
	events_end(writer);
	relation_close(relation, NoLock);
}

Datum
protonbase_refresh_inputs(PG_FUNCTION_ARGS)
{
	Relation relation = relation_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0));
	PastRefresh refresh = find_refresh(fcinfo);

	if (!list_member_oid(refresh.inputs, RelationGetRelid(relation)))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("\"%s\" is not an input of \"%s\"",
						RelationGetRelationName(relation), get_rel_name(refresh.view)),
				 errhint("protonbase.explain() lists the inputs of a view.")));
	return_changes(fcinfo, relation, &refresh, refresh.inputs_since);
	return (Datum) 0;
}

Datum
protonbase_refresh_outputs(PG_FUNCTION_ARGS)
{
	Relation relation = relation_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0));
	PastRefresh refresh = find_refresh(fcinfo);

	if (refresh.view != RelationGetRelid(relation))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("refresh %lld was of \"%s\", not of \"%s\"",
							   (long long) refresh.id, get_rel_name(refresh.view),
							   RelationGetRelationName(relation))));
	return_changes(fcinfo, relation, &refresh, refresh.outputs_since);
	return (Datum) 0;
}
