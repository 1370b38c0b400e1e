/*
 * statement.c
 *		Running SQL that reads a bag of rows, as if the user had sent it.
 *
 * It passes the parser, the rewriter and the executor, so privileges, policies and rules
 * apply.  SPI would hold all of a result in memory, and cannot take a parsed condition.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/argument.h"
#include "catalog/condition.h"
#include "catalog/extension.h"
#include "compat.h"
#include "revert/internal.h"

struct Statement
{
	const char *text;
	Bag *rows;
	EphemeralNamedRelationData named;
	QueryEnvironment *environment;
	List *plans; /* rules can make several */
};

typedef struct BagReceiver
{
	DestReceiver receiver;
	Bag *bag;
} BagReceiver;

static Statement *
prepare(RawStmt *raw, const char *text, Bag *rows, TupleDesc columns)
{
	Statement *statement = palloc0(sizeof(Statement));
	ListCell *cell;

	statement->text = text;
	statement->rows = rows;
	statement->named.md =
		(EphemeralNamedRelationMetadataData){.name = BAG_NAME,
											 .tupdesc = columns,
											 .enrtype = ENR_NAMED_TUPLESTORE,
											 .enrtuples = (double) Max(rows->count, 1)};
	statement->environment = create_queryEnv();
	register_ENR(statement->environment, &statement->named);
	statement->plans = pg_plan_queries(
		pg_analyze_and_rewrite_fixedparams(raw, text, NULL, 0, statement->environment),
		text, 0, NULL);

	/* A bag has no statistics, so a join with it looks far dearer than it is. */
	foreach(cell, statement->plans)
		lfirst_node(PlannedStmt, cell)->jitFlags = 0;
	return statement;
}

Statement *
statement_prepare(const char *sql, Bag *rows)
{
	TupleDesc columns = CreateTupleDescCopy(rows->desc);

	for (int i = 0; i < columns->natts; i++)
		namestrcpy(&TupleDescAttr(columns, i)->attname, psprintf("c%d", i + 1));
	return prepare(linitial(pg_parse_query(sql)), sql, rows, columns);
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	bag_add(((BagReceiver *) self)->bag, row);
	return true;
}

static int64
execute(Statement *statement, PlannedStmt *plan, Bag *result, bool latest)
{
	BagReceiver receiver = {*None_Receiver, result};
	QueryDesc *query;
	int64 count;

	if (plan->commandType == CMD_UTILITY)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot put back rows under a rule that runs NOTIFY"),
						errhint("Call pg_notify() from the rule, or from a trigger.")));
	if (result != NULL && plan->canSetTag)
		receiver.receiver.receiveSlot = receive_row;
	CommandCounterIncrement();
	PushCopiedSnapshot(latest ? GetLatestSnapshot() : GetTransactionSnapshot());
	UpdateActiveSnapshotCommandId();
	query = CreateQueryDesc(plan, statement->text, GetActiveSnapshot(), InvalidSnapshot,
							&receiver.receiver, NULL, statement->environment, 0);
	ExecutorStart(query, EXEC_FLAG_SKIP_TRIGGERS);
	compat_executor_run(query);
	count = plan->canSetTag ? (int64) query->estate->es_processed : 0;
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	PopActiveSnapshot();
	return count;
}

static int64
execute_all(Statement *statement, Bag *result, bool latest)
{
	int64 count = 0;
	ListCell *cell;

	statement->named.reldata = bag_store(statement->rows);
	foreach(cell, statement->plans)
		count += execute(statement, lfirst(cell), result, latest);
	return count;
}

int64
statement_run(Statement *statement, Bag *result)
{
	return execute_all(statement, result, false);
}

int64
statement_run_latest(Statement *statement)
{
	return execute_all(statement, NULL, true);
}

Bag *
rows_meeting(const Reversal *reversal, Bag *rows, const char *condition)
{
	ErrorContextCallback context = {error_context_stack, point_into_argument,
									(void *) condition};
	RawStmt *raw = linitial(pg_parse_query("SELECT * FROM " BAG_NAME));
	SelectStmt *select = (SelectStmt *) raw->stmt;
	Bag *result = bag_create(rows->pool, rows->desc);
	Statement *statement;

	linitial_node(RangeVar, select->fromClause)->alias =
		makeAlias(reversal_name(reversal), NIL);
	select->whereClause = condition_parse(condition);
	error_context_stack = &context;
	statement = prepare(raw, condition, rows, rows->desc);
	error_context_stack = context.previous;
	statement_run(statement, result);
	return result;
}

/* ---- Pieces of SQL ---- */

const char *
as_base_type(const char *value, Oid type)
{
	if (getBaseType(type) == type)
		return value;
	return psprintf(
		"%s::%s", value,
		format_type_extended(getBaseType(type), -1,
							 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

/* The type to claim for an operand, so that it is not cast to a polymorphic one. */
static Oid
claimed_type(Oid actual, Oid declared)
{
	return get_typtype(declared) == TYPTYPE_PSEUDO ? declared : getBaseType(actual);
}

void
append_comparison(StringInfo sql, const char *left, Oid left_type, Oid comparison,
				  const char *right, Oid right_type)
{
	Oid declared_left;
	Oid declared_right;

	op_input_types(comparison, &declared_left, &declared_right);
	generate_operator_clause(sql, as_base_type(left, left_type),
							 claimed_type(left_type, declared_left), comparison,
							 as_base_type(right, right_type),
							 claimed_type(right_type, declared_right));
}

const char *
own_rows_of(Oid relid)
{
	return psprintf("%s%s", get_rel_relkind(relid) == RELKIND_RELATION ? "ONLY " : "",
					qualified_name(relid));
}
