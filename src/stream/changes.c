/*
 * changes.c
 *		protonbase.changes(): the events of a period.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "stream/internal.h"
#include "timetravel/timetravel.h"

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_changes);

Datum
protonbase_changes(PG_FUNCTION_ARGS)
{
	Relation relation = relation_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0));
	EventWriter *writer = events_begin(
		fcinfo, relation, event_mode(text_argument(fcinfo, 3, "mode"), relation));
	Period period = period_of_arguments(fcinfo, relation);
	LogScan *scan = history_scan_begin(relation, relation_columns(relation), period.since,
									   period.until, period.snapshot);

	events_from_log(writer, scan, PG_INT64_MAX, NULL);
	if (changelog_scan_was_cut(scan))
		past_report_cut(relation);

	changelog_scan_end(scan);
	UnregisterSnapshot(period.snapshot);
	events_end(writer);
	relation_close(relation, NoLock);
	return (Datum) 0;
}
