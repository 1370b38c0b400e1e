/*
 * versions.c
 *		protonbase.versions(): the rows of a table, each with the time it lasted.
 *
 * The present rows and all changes in the history are sorted by row and time.
 * That gives each distinct row a timeline, from which its versions follow.
 */
#include "postgres.h"

#include "access/relation.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/argument.h"
#include "changelog/changelog.h"
#include "changelog/exclude.h"
#include "timetravel/internal.h"

/* The net change to the number of copies of one row, at one time. */
typedef struct Step
{
	TimestampTz time;
	int64 count;
} Step;

typedef struct VersionQuery
{
	ReturnSetInfo *result;
	TimestampTz since;
	TimestampTz until; /* included */
} VersionQuery;

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_versions);

/* Sort the changes, and the present rows as if they were deleted at the end of time. */
static void
collect_timelines(Netting *netting, Relation relation, TimestampTz start,
				  Snapshot snapshot)
{
	RowFilter *filter = row_filter_begin(relation);
	Rewind *present = rewind_present(relation, snapshot);
	LogScan *changes = history_scan_begin(relation, relation_columns(relation), start,
										  DT_NOEND, snapshot);
	TupleTableSlot *row;
	int sign;

	while ((row = rewind_next(present)) != NULL)
		if (row_filter_passes(filter, row))
			netting_add(netting, row, DT_NOEND, -1);
	rewind_end(present);

	/* Our own changes have that time too, so they cancel out. */
	while ((row = changelog_scan_next(changes, &sign)) != NULL)
		if (row_filter_passes(filter, row))
			netting_add(netting, row, changelog_scan_time(changes), sign);
	if (changelog_scan_was_cut(changes))
		past_report_cut(relation);
	changelog_scan_end(changes);
	row_filter_end(filter);
}

static void
emit_version(VersionQuery *query, Datum data, TimestampTz from, TimestampTz to)
{
	Datum values[] = {TimestampTzGetDatum(from), TimestampTzGetDatum(to), data};
	bool nulls[lengthof(values)] = {false};

	if (from <= query->until && to > query->since)
		tuplestore_putvalues(query->result->setResult, query->result->setDesc, values,
							 nulls);
}

/*
 * Pair each deletion of a row with its earliest remaining insertion.  Copies
 * that no step inserts were there before the history began.
 */
static void
emit_timeline(VersionQuery *query, Datum data, List *steps)
{
	Step original = {DT_NOBEGIN, 0};
	Step *insertion = &original;
	int next = 0;
	ListCell *cell;

	foreach(cell, steps)
		original.count -= ((Step *) lfirst(cell))->count;
	foreach(cell, steps)
	{
		Step *deletion = lfirst(cell);

		for (; deletion->count < 0; deletion->count++, insertion->count--)
		{
			CHECK_FOR_INTERRUPTS();
			while (insertion->count <= 0)
				insertion = list_nth(steps, next++);
			emit_version(query, data, insertion->time, deletion->time);
		}
	}
}

static void
emit_versions(VersionQuery *query, Netting *netting)
{
	NetRow row;
	bool more = netting_next(netting, &row);

	while (more)
	{
		Datum data = datumCopy(row.data, false, -1);
		List *steps = NIL;

		do
		{
			steps = lappend(steps, palloc(sizeof(Step)));
			*(Step *) llast(steps) = (Step){row.time, row.count};
		} while ((more = netting_next(netting, &row)) && row.same_data);

		emit_timeline(query, data, steps);
		list_free_deep(steps);
		pfree(DatumGetPointer(data));
	}
}

Datum
protonbase_versions(PG_FUNCTION_ARGS)
{
	Relation relation = relation_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0));
	Period period;
	VersionQuery query;
	Netting *netting;

	check_may_read_rows(relation);
	period = period_of_arguments(fcinfo, relation);
	InitMaterializedSRF(fcinfo, 0);
	query =
		(VersionQuery){(ReturnSetInfo *) fcinfo->resultinfo, period.since, period.until};
	if (!bool_argument(fcinfo, 3, "include_until"))
		query.until--;

	netting = netting_begin(RelationGetDescr(relation), history_columns(relation),
							table_key(relation));
	if (query.since <= query.until)
		collect_timelines(netting, relation, period.start, period.snapshot);
	emit_versions(&query, netting);
	netting_end(netting);

	UnregisterSnapshot(period.snapshot);
	relation_close(relation, NoLock);
	return (Datum) 0;
}
