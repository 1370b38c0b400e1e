/*
 * capture.c
 *		The trigger function, and knowing when a statement is still to call it.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "storage/lmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "changelog/internal.h"
#include "compat.h"

static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;

/* How many statements that change rows are running, one inside another. */
static int statement_depth = 0;

/* Tables that TRUNCATE has logged and not yet emptied; in TopTransactionContext. */
static List *truncating = NIL;

void
changelog_enter_statement(void)
{
	statement_depth++;
}

void
changelog_leave_statement(void)
{
	statement_depth--;
}

static int
changes_rows(QueryDesc *query)
{
	return query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE;
}

static void
run_executor(COMPAT_EXECUTOR_RUN_PARAMETERS)
{
	int levels = changes_rows(query);

	statement_depth += levels;
	PG_TRY();
	{
		next_executor_run(COMPAT_EXECUTOR_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		statement_depth -= levels;
	}
	PG_END_TRY();
}

static void
finish_executor(QueryDesc *query)
{
	int levels = changes_rows(query);

	statement_depth += levels;
	PG_TRY();
	{
		next_executor_finish(query);
	}
	PG_FINALLY();
	{
		statement_depth -= levels;
	}
	PG_END_TRY();
}

void
capture_init(void)
{
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = run_executor;
	next_executor_finish =
		ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = finish_executor;
}

void
capture_end_transaction(void)
{
	truncating = NIL;
}

/* Is a statement at work on the table, or are its triggers yet to fire? */
static bool
is_being_changed(Oid relid)
{
	Relation table = RelationIdGetRelation(relid);
	bool busy;

	if (!RelationIsValid(table))
		return false;
	busy = table->trigdesc != NULL &&
		   CheckRelationLockedByMe(table, RowExclusiveLock, true) &&
		   (table->rd_refcnt > 1 || AfterTriggerPendingOnRel(relid));
	RelationClose(table);
	return busy;
}

void
changelog_check_settled(List *relids)
{
	ListCell *input;
	ListCell *member;

	if (statement_depth == 0 &&
		DatumGetInt32(DirectFunctionCall1(pg_trigger_depth, 0)) == 0)
		return;

	foreach(input, relids)
		foreach(member, hierarchy_members(lfirst_oid(input), AccessShareLock))
			if (is_being_changed(lfirst_oid(member)))
				ereport(ERROR,
						(errcode(ERRCODE_OBJECT_IN_USE),
						 errmsg("cannot read the changes of \"%s\" while a statement is "
								"changing it",
								get_rel_name(lfirst_oid(member))),
						 errdetail("Its change log is complete only when the statement "
								   "and its triggers have finished."),
						 errhint("Do this after the statement.  To keep a view current "
								 "with each transaction, set refresh_on_commit.")));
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
		track_break(relid, !all_logged);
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
	LogWriter *writer = changelog_writer_open(data->tg_relation);

	if (writer == NULL)
		return;
	changelog_write(writer, data->tg_trigslot,
					TRIGGER_FIRED_BY_INSERT(data->tg_event) ? +1 : -1);
	if (TRIGGER_FIRED_BY_UPDATE(data->tg_event))
		changelog_write(writer, data->tg_newslot, +1);
	changelog_writer_close(writer);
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
	bool replicating = statement_depth == 0 &&
					   SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA;

	if (!CALLED_AS_TRIGGER(fcinfo) || !data->tg_trigger->tgisinternal)
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("only protonbase_ivm's own triggers can call capture()")));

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
