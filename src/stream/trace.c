/*
 * trace.c
 *		What one refresh read and wrote.
 *
 * Its row in the refresh history has positions from before and after it.  The
 * changes between them are still in the logs, for as long as history is kept.
 */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "refresh/refresh.h"
#include "stream/internal.h"
#include "timetravel/timetravel.h"

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_refresh_inputs);
PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_refresh_outputs);

/* The refresh that argument 1 names, unless the user may not read its view. */
static PastRefresh *
find_refresh(FunctionCallInfo fcinfo)
{
	PastRefresh *refresh;

	require_argument(fcinfo, 1, "refresh_id");
	refresh = refresh_history_find(PG_GETARG_INT64(1), GetActiveSnapshot());
	if (refresh == NULL ||
		pg_class_aclcheck(refresh->view, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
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
				 "The refresh built the view anew, or its changes have been pruned, or history_retention was zero."),
			 errhint("The option history_retention says how long changes are kept.")));
	changelog_scan_end(scan);
	events_end(writer);
	relation_close(relation, NoLock);
}

Datum
protonbase_refresh_inputs(PG_FUNCTION_ARGS)
{
	Relation relation = relation_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0));
	PastRefresh *refresh = find_refresh(fcinfo);

	if (!list_member_oid(refresh->inputs, RelationGetRelid(relation)))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("\"%s\" is not an input of \"%s\"",
						RelationGetRelationName(relation), get_rel_name(refresh->view)),
				 errhint("protonbase.explain() lists the inputs of a view.")));
	return_changes(fcinfo, relation, refresh, refresh->inputs_since);
	return (Datum) 0;
}

Datum
protonbase_refresh_outputs(PG_FUNCTION_ARGS)
{
	Relation relation = relation_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0));
	PastRefresh *refresh = find_refresh(fcinfo);

	if (refresh->view != RelationGetRelid(relation))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("refresh %lld was of \"%s\", not of \"%s\"",
							   (long long) refresh->id, get_rel_name(refresh->view),
							   RelationGetRelationName(relation)),
						errhint("Pass a null of that view as the first argument.")));
	return_changes(fcinfo, relation, refresh, refresh->outputs_since);
	return (Datum) 0;
}
