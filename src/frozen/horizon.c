/*
 * horizon.c
 *		Testing a condition at different instants, and moving a horizon.
 *
 * A later instant can freeze fewer rows: now() - interval '1 month' is earlier on the
 * morning of 31 March than on the evening before, and local time steps back in autumn.
 * A horizon therefore waits until every reading of the clock has caught up with it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/timestamp.h"

#include "frozen/internal.h"

struct TimedTest
{
	ExprState *state;
	ExprContext *context;
};

typedef struct Reading
{
	TimedTest *value;
	FmgrInfo *compare;
	Oid collation;
	bool falls;
} Reading;

TimedTest *
timed_test_create(Node *condition)
{
	TimedTest *test = palloc(sizeof(TimedTest));
	ParamListInfo parameters = makeParamList(OLD_CLOCK_PARAM);

	parameters->params[OLD_CLOCK_PARAM - 1] = (ParamExternData){.ptype = TIMESTAMPTZOID};
	test->state = ExecInitExpr((Expr *) condition, NULL);
	test->context = CreateStandaloneExprContext();
	test->context->ecxt_param_list_info = parameters;
	return test;
}

/* The result lasts until the test's context is reset. */
static NullableDatum
evaluate(TimedTest *test, TupleTableSlot *row, TimestampTz instant)
{
	NullableDatum result;

	test->context->ecxt_scantuple = row;
	test->context->ecxt_param_list_info->params[OLD_CLOCK_PARAM - 1].value =
		TimestampTzGetDatum(instant);
	result.value = ExecEvalExprSwitchContext(test->state, test->context, &result.isnull);
	return result;
}

bool
timed_test_passes(TimedTest *test, TupleTableSlot *row, TimestampTz instant)
{
	NullableDatum result = evaluate(test, row, instant);

	ResetExprContext(test->context);
	return !result.isnull && DatumGetBool(result.value);
}

static Node *
stop_clock(Node *node, void *instant)
{
	if (node != NULL && IsA(node, Param))
		return (Node *) makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(TimestampTz),
								  TimestampTzGetDatum(*(TimestampTz *) instant), false,
								  FLOAT8PASSBYVAL);
	return expression_tree_mutator(node, stop_clock, instant);
}

Node *
condition_at(Node *condition, TimestampTz instant)
{
	return stop_clock(condition, &instant);
}

static bool
add_readings(Node *node, void *arg)
{
	List **readings = arg;
	Reading *reading;

	if (!expr_contains(node, T_Param))
		return false;
	if (IsA(node, List) || expr_contains(node, T_Var))
		return expression_tree_walker(node, add_readings, readings);
	reading = palloc(sizeof(Reading));
	*reading = (Reading){
		timed_test_create(node),
		&lookup_type_cache(exprType(node), TYPECACHE_CMP_PROC_FINFO)->cmp_proc_finfo,
		exprCollation(node), expr_trend(node, T_Param) == TREND_FALLING};
	*readings = lappend(*readings, reading);
	return false;
}

List *
horizon_readings(Node *condition)
{
	List *readings = NIL;

	add_readings(condition, &readings);
	return readings;
}

/* Positive if the reading has gone its way from one instant to the other. */
static int
progress_of(const Reading *reading, TimestampTz from, TimestampTz to)
{
	NullableDatum before = evaluate(reading->value, NULL, reading->falls ? to : from);
	NullableDatum after = evaluate(reading->value, NULL, reading->falls ? from : to);
	int order = before.isnull || after.isnull ?
					0 :
					DatumGetInt32(FunctionCall2Coll(reading->compare, reading->collation,
													after.value, before.value));

	ResetExprContext(reading->value->context);
	return order;
}

TimestampTz
horizon_advance(const List *readings, TimestampTz horizon, TimestampTz instant)
{
	bool moves = false;
	ListCell *cell;

	foreach(cell, instant > horizon ? readings : NIL)
	{
		int progress = progress_of(lfirst(cell), horizon, instant);

		if (progress < 0)
			return horizon;
		moves |= progress > 0;
	}
	return moves ? instant : horizon;
}
