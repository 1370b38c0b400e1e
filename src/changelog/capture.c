/*
 * capture.c
 *		Logging what the triggers see, and what TRUNCATE removes.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "changelog/internal.h"

/* Tables that TRUNCATE has logged and not yet emptied; in TopTransactionContext. */
static List *truncating = NIL;

void
capture_end_transaction(void)
{
	truncating = NIL;
}

/* A trigger may write to a table between TRUNCATE's logging it and emptying it. */
void
capture_note_write(Oid relid)
{
	truncating = list_delete_oid(truncating, relid);
}

void
changelog_before_truncate(Relation table)
{
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, routes_of(table))
		writer_log_table(table, ((Route *) lfirst(cell))->relid, -1);

	caller = MemoryContextSwitchTo(TopTransactionContext);
	truncating = list_append_unique_oid(truncating, RelationGetRelid(table));
	MemoryContextSwitchTo(caller);
}

void
changelog_after_truncate(Relation table, Oid filenode)
{
	bool all_logged = list_member_oid(truncating, RelationGetRelid(table));
	ListCell *cell;

	capture_note_write(RelationGetRelid(table));
	foreach(cell, routes_of(table))
	{
		Oid relid = ((Route *) lfirst(cell))->relid;

		state_put_member(relid, RelationGetRelid(table), filenode);
		log_break(relid, !all_logged);
	}
}

/* Other triggers share the transition table, so this reads it by its own pointer. */
static void
write_transition_table(LogWriter *writer, Tuplestorestate *rows, TupleTableSlot *slot,
					   int sign)
{
	if (rows == NULL)
		return;
	tuplestore_select_read_pointer(rows,
								   tuplestore_alloc_read_pointer(rows, EXEC_FLAG_REWIND));
	tuplestore_rescan(rows);
	while (tuplestore_gettupleslot(rows, true, false, slot))
		changelog_write(writer, slot, sign);
}

static void
capture_statement(TriggerData *data)
{
	Tuplestorestate *rows = data->tg_newtable ? data->tg_newtable : data->tg_oldtable;
	LogWriter *writer;
	TupleTableSlot *slot;

	if (tuplestore_tuple_count(rows) == 0 ||
		(writer = changelog_writer_open(data->tg_relation)) == NULL)
		return;
	slot = MakeSingleTupleTableSlot(RelationGetDescr(data->tg_relation),
									&TTSOpsMinimalTuple);
	write_transition_table(writer, data->tg_oldtable, slot, -1);
	write_transition_table(writer, data->tg_newtable, slot, +1);
	ExecDropSingleTupleTableSlot(slot);
	changelog_writer_close(writer);
}

static void
capture_row(TriggerData *data)
{
	if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		changelog_write_change(data->tg_relation, NULL, data->tg_trigslot);
	else
		changelog_write_change(
			data->tg_relation, data->tg_trigslot,
			TRIGGER_FIRED_BY_UPDATE(data->tg_event) ? data->tg_newslot : NULL);
}

/*
 * The function behind all triggers of triggers.c.  Replication changes rows
 * outside any statement, and those are the replica trigger's alone: the initial
 * copy of a table fires the statement triggers as well.
 */
PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_capture);
Datum
protonbase_capture(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	bool replicating =
		!in_statement() && SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA;

	if (!CALLED_AS_TRIGGER(fcinfo) || !data->tg_trigger->tgisinternal)
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("only protonbase_ivm's own triggers can call capture()"),
						errhint("Drop the trigger that calls it.")));

	if (TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
	{
		if (TRIGGER_FIRED_BEFORE(data->tg_event))
			changelog_before_truncate(data->tg_relation);
		else
			changelog_after_truncate(data->tg_relation,
									 data->tg_relation->rd_rel->relfilenode);
	}
	else if (TRIGGER_FIRED_FOR_STATEMENT(data->tg_event))
	{
		if (!replicating)
			capture_statement(data);
	}
	else if (replicating || data->tg_trigger->tgenabled != TRIGGER_FIRES_ON_REPLICA)
		capture_row(data);

	return PointerGetDatum(NULL);
}
