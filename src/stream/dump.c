/*
 * dump.c
 *		How streams go into a dump, and come out of one.
 *
 * pg_dump copies an extension's data only from a table that its user can read without
 * row security, and cannot leave out the rows that belong to a table which it skips.  So
 * the table protonbase.stream_definitions stays empty.  pg_dump's query of it is joined
 * with protonbase.visible_streams(), and a trigger takes the rows that a restore inserts.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/varlena.h"

#include "catalog/extension.h"
#include "compat.h"
#include "stream/internal.h"
#include "stream/stream.h"

#define DUMP_TABLE "stream_definitions"
#define DUMP_TRIGGER "restore_stream"

enum
{
	DUMP_NAME,
	DUMP_RELATION,
	DUMP_MODE,
	DUMP_COLUMNS
};

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_visible_streams);
PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_restore_stream);

Datum
protonbase_visible_streams(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, stream_list(GetActiveSnapshot()))
	{
		Stream *stream = lfirst(cell);
		Datum values[] = {NameGetDatum(&stream->name), ObjectIdGetDatum(stream->relid),
						  NameGetDatum(&stream->mode)};
		bool nulls[DUMP_COLUMNS] = {false};

		if (stream_is_visible(stream))
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static bool
is_dump_table(Oid relid)
{
	return catalog_is_current() &&
		   relid ==
			   get_relname_relid(DUMP_TABLE, get_namespace_oid(PUBLIC_SCHEMA, false));
}

/* The values of the row that fired the trigger. */
static void
read_dumped_row(FunctionCallInfo fcinfo, Datum *values)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	bool nulls[DUMP_COLUMNS];

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		!is_dump_table(RelationGetRelid(trigger->tg_relation)))
		elog(ERROR, "restore_stream() was not called by its own trigger");
	heap_deform_tuple(trigger->tg_trigtuple, RelationGetDescr(trigger->tg_relation),
					  values, nulls);
	if (nulls[DUMP_NAME] || nulls[DUMP_RELATION] || nulls[DUMP_MODE])
		ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION),
						errmsg("a stream needs a name, a relation and a mode"),
						errhint("Use protonbase.create_stream().")));
}

static void
check_may_restore(const Stream *stream)
{
	if (!compat_owns_database(MyDatabaseId) &&
		!compat_owns_relation(stream->relid, GetUserId()))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to restore stream \"%s\"",
							   NameStr(stream->name)),
						errhint("It takes the owner of \"%s\", or of the database.",
								get_rel_name(stream->relid))));
	if (!can_have_streams(stream->relid))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("cannot restore a stream on \"%s\"", get_rel_name(stream->relid)),
				 errhint(TRACKABLE_HINT)));
}

/* Define the stream, unless its relation was left out or it is there already. */
Datum
protonbase_restore_stream(PG_FUNCTION_ARGS)
{
	Datum values[DUMP_COLUMNS];
	Stream stream = {0};
	Stream *existing;
	text *relation;

	read_dumped_row(fcinfo, values);
	stream.name = *DatumGetName(values[DUMP_NAME]);
	namestrcpy(&stream.mode, event_mode_name(NameStr(*DatumGetName(values[DUMP_MODE]))));
	relation = DatumGetTextPP(values[DUMP_RELATION]);
	stream.relid =
		RangeVarGetRelid(makeRangeVarFromNameList(textToQualifiedNameList(relation)),
						 AccessShareLock, true);
	if (!OidIsValid(stream.relid))
	{
		ereport(
			WARNING,
			(errcode(ERRCODE_UNDEFINED_TABLE),
			 errmsg("stream \"%s\" is not restored, because relation %s does not exist",
					NameStr(stream.name), text_to_cstring(relation))));
		return PointerGetDatum(NULL);
	}
	check_may_restore(&stream);

	stream_lock(NameStr(stream.name));
	existing = stream_find(NameStr(stream.name));
	if (existing == NULL)
		stream_define(&stream);
	else if (existing->relid != stream.relid)
		stream_report_duplicate(NameStr(stream.name));
	return PointerGetDatum(NULL);
}

void
streams_after_alter(Oid relid)
{
	if (is_dump_table(relid))
		store_alter_table(relid, AT_EnableAlwaysTrig, DUMP_TRIGGER, NULL);
}
