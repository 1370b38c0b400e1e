/*
 * window_running.c
 *		Columns whose value follows from the row itself and the stored row before it.
 *
 * Each row stores the transition value that a running aggregate has there, and the next
 * goes on from that with the aggregate's own functions.  So the result is the server's,
 * down to the scale of a numeric and the rounding of a float.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "delta/operators/window.h"

/* An aggregate's definition, for the types of one call. */
typedef struct Definition
{
	FormData_pg_aggregate form;
	Oid types[FUNC_MAX_ARGS];
	int nargs;
	Oid state_type;
	char *initial; /* NULL for null */
} Definition;

/* The functions of one aggregate.  Those that it lacks have no fn_oid. */
typedef struct Transition
{
	const Running *running;
	FmgrInfo step;
	FmgrInfo final;
	int final_nargs;
	FmgrInfo serialize;
	FmgrInfo deserialize;
	FmgrInfo combine;
	NullableDatum initial;
	int16 length; /* of a transition value */
	bool by_value;
} Transition;

struct Runner
{
	const List *running;
	List *transitions;		   /* for each of those; NULL if it is no aggregate */
	WindowAggState *aggregate; /* what AggCheckCallContext() asks for */
	MemoryContext context;	   /* for one row */
};

static Definition
definition_of(const WindowFunc *call)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->winfnoid));
	Definition definition = {0};
	Datum initial;
	bool isnull;
	ListCell *cell;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->winfnoid);
	definition.form = *(Form_pg_aggregate) GETSTRUCT(tuple);
	initial = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &isnull);
	definition.initial = isnull ? NULL : TextDatumGetCString(initial);
	ReleaseSysCache(tuple);

	/* The sum so far is all that this one needs, and takes far less room. */
	if (call->winfnoid == F_SUM_NUMERIC)
		definition.form = (FormData_pg_aggregate){.aggtransfn = F_NUMERIC_ADD,
												  .aggtranstype = NUMERICOID,
												  .aggfinalmodify = AGGMODIFY_READ_ONLY};
	foreach(cell, call->args)
		definition.types[definition.nargs++] = exprType(lfirst(cell));
	definition.state_type = resolve_aggregate_transtype(
		call->winfnoid, definition.form.aggtranstype, definition.types, definition.nargs);
	return definition;
}

/* A value that gathers all its input would make the state quadratic in the partition. */
static bool
has_small_state(const WindowFunc *call, const Definition *definition)
{
	char result = TypeCategory(call->wintype);

	if (definition->state_type == INTERNALOID ?
			!OidIsValid(definition->form.aggserialfn) ||
				!OidIsValid(definition->form.aggcombinefn) :
			get_typtype(definition->state_type) == TYPTYPE_PSEUDO)
		return false;
	if (!OidIsValid(definition->form.aggfinalfn))
		return true;
	if (aggregate_is_foldable(call_as_aggregate(call)))
		return true;
	if (call->winfnoid < FirstNormalObjectId)
		return result == TYPCATEGORY_NUMERIC || result == TYPCATEGORY_TIMESPAN;
	return definition->state_type != INTERNALOID &&
		   get_typlen(definition->state_type) > 0;
}

static bool
is_plain_value(Node *expr)
{
	return IsA(expr, Var) || IsA(expr, Const);
}

AttrNumber
add_state_column(List **columns, Oid type, Oid collation)
{
	AttrNumber attno = (AttrNumber) (list_length(*columns) + 1);

	*columns = lappend(*columns, makeVar(FIRST, attno, type, -1, collation, 0));
	return attno;
}

Running *
running_aggregate(WindowFunc *call, List **columns)
{
	Definition definition = definition_of(call);
	Oid stored = definition.state_type == INTERNALOID ? BYTEAOID : definition.state_type;
	Running *running;
	ListCell *cell;

	foreach(cell, call->args)
		if (!is_plain_value(lfirst(cell)))
			return NULL;
	if ((call->aggfilter != NULL && !is_plain_value((Node *) call->aggfilter)) ||
		definition.form.aggfinalmodify != AGGMODIFY_READ_ONLY ||
		!has_small_state(call, &definition))
		return NULL;

	running = palloc0(sizeof(Running));
	running->kind = RUNNING_AGGREGATE;
	running->call = call;
	running->state = running->result =
		add_state_column(columns, call->wintype, call->wincollid);
	if (OidIsValid(definition.form.aggfinalfn) &&
		definition.form.aggfinalfn != definition.form.aggserialfn)
		running->state = add_state_column(columns, stored, get_typcollation(stored));

	/* No built-in transition function that is strict ever returns null. */
	if (call->winfnoid >= FirstNormalObjectId && definition.initial == NULL &&
		func_strict(definition.form.aggtransfn))
		running->started = add_state_column(columns, BOOLOID, InvalidOid);
	return running;
}

/* ---- Running them ---- */

static void
prepare_function(FmgrInfo *info, Oid function, Expr *expr)
{
	InvokeFunctionExecuteHook(function);
	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) expr, info);
}

static void
prepare_serialization(Transition *transition, const Definition *definition)
{
	Expr *expr;

	build_aggregate_serialfn_expr(definition->form.aggserialfn, &expr);
	prepare_function(&transition->serialize, definition->form.aggserialfn, expr);
	build_aggregate_deserialfn_expr(definition->form.aggdeserialfn, &expr);
	prepare_function(&transition->deserialize, definition->form.aggdeserialfn, expr);
	prepare_function(&transition->combine, definition->form.aggcombinefn, NULL);
}

static NullableDatum
initial_value(const Definition *definition)
{
	Oid input;
	Oid parameter;

	if (definition->initial == NULL)
		return (NullableDatum){.isnull = true};
	getTypeInputInfo(definition->state_type, &input, &parameter);
	return (NullableDatum){
		OidInputFunctionCall(input, definition->initial, parameter, -1)};
}

static Transition *
transition_create(const Running *running)
{
	const WindowFunc *call = running->call;
	Definition definition = definition_of(call);
	Transition *transition = palloc0(sizeof(Transition));
	Expr *expr;

	if (!compat_may_execute(call->winfnoid, GetUserId()))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(call->winfnoid));
	transition->running = running;
	transition->initial = initial_value(&definition);
	get_typlenbyval(definition.state_type, &transition->length, &transition->by_value);
	build_aggregate_transfn_expr(definition.types, definition.nargs, 0, false,
								 definition.state_type, call->inputcollid,
								 definition.form.aggtransfn, InvalidOid, &expr, NULL);
	prepare_function(&transition->step, definition.form.aggtransfn, expr);
	if (OidIsValid(definition.form.aggfinalfn))
	{
		transition->final_nargs =
			1 + (definition.form.aggfinalextra ? definition.nargs : 0);
		build_aggregate_finalfn_expr(
			definition.types, transition->final_nargs, definition.state_type,
			call->wintype, call->inputcollid, definition.form.aggfinalfn, &expr);
		prepare_function(&transition->final, definition.form.aggfinalfn, expr);
	}
	if (definition.state_type == INTERNALOID)
		prepare_serialization(transition, &definition);
	return transition;
}

Runner *
runner_begin(const List *running)
{
	Runner *runner = palloc0(sizeof(Runner));
	ListCell *cell;

	runner->running = running;
	runner->context = AllocSetContextCreate(
		CurrentMemoryContext, "protonbase running row", ALLOCSET_DEFAULT_SIZES);
	runner->aggregate = makeNode(WindowAggState);
	runner->aggregate->curaggcontext = runner->context;
	foreach(cell, running)
	{
		const Running *column = lfirst(cell);

		runner->transitions =
			lappend(runner->transitions,
					column->kind == RUNNING_AGGREGATE ? transition_create(column) : NULL);
	}
	return runner;
}

static NullableDatum
value_of(Node *expr, TupleTableSlot *row)
{
	if (IsA(expr, Var))
		return row_value(row, ((Var *) expr)->varattno);
	return (NullableDatum){((Const *) expr)->constvalue, ((Const *) expr)->constisnull};
}

static bool
has_null(const NullableDatum *values, int count)
{
	for (int i = 0; i < count; i++)
		if (values[i].isnull)
			return true;
	return false;
}

/* Call a support function of an aggregate, unless it is strict and gets a null. */
static NullableDatum
invoke(Runner *runner, FmgrInfo *function, Oid collation, const NullableDatum *arguments,
	   int count)
{
	LOCAL_FCINFO(fcinfo, FUNC_MAX_ARGS);
	Datum result;

	if (function->fn_strict && has_null(arguments, count))
		return (NullableDatum){.isnull = true};
	InitFunctionCallInfoData(*fcinfo, function, count, collation,
							 (Node *) runner->aggregate, NULL);
	memcpy(fcinfo->args, arguments, count * sizeof(NullableDatum));
	result = FunctionCallInvoke(fcinfo);
	return (NullableDatum){result, fcinfo->isnull};
}

/* A flat copy, since a transition function may scribble on its state or expand it. */
static NullableDatum
copy_value(const Transition *transition, NullableDatum state)
{
	if (!state.isnull)
		state.value =
			transition->length == -1 ?
				PointerGetDatum(PG_DETOAST_DATUM_COPY(state.value)) :
				datumCopy(state.value, transition->by_value, transition->length);
	return state;
}

/* What is deserialized is fit only to be combined, here with an empty state. */
static NullableDatum
restore_state(Runner *runner, Transition *transition, NullableDatum stored)
{
	NullableDatum arguments[2] = {stored};

	if (stored.isnull || !OidIsValid(transition->deserialize.fn_oid))
		return copy_value(transition, stored);
	arguments[1] = invoke(runner, &transition->deserialize, InvalidOid, arguments, 2);
	arguments[0] = (NullableDatum){.isnull = true};
	return invoke(runner, &transition->combine, InvalidOid, arguments, 2);
}

/* Add a row to the transition value, by the server's rules for filters and nulls. */
static NullableDatum
advance(Runner *runner, Transition *transition, NullableDatum state, bool *started,
		TupleTableSlot *row)
{
	const WindowFunc *call = transition->running->call;
	NullableDatum arguments[FUNC_MAX_ARGS];
	int count = 1;
	bool is_first = !*started;
	ListCell *cell;

	if (call->aggfilter != NULL)
	{
		NullableDatum passes = value_of((Node *) call->aggfilter, row);

		if (passes.isnull || !DatumGetBool(passes.value))
			return state;
	}
	arguments[0] = state;
	foreach(cell, call->args)
		arguments[count++] = value_of(lfirst(cell), row);
	if (transition->step.fn_strict && has_null(arguments + 1, count - 1))
		return state;
	*started = true;
	if (transition->step.fn_strict && is_first && state.isnull)
		return copy_value(transition, arguments[1]);
	if (transition->running->prepends)
	{
		arguments[0] = arguments[1];
		arguments[1] = state;
	}
	return invoke(runner, &transition->step, call->inputcollid, arguments, count);
}

static NullableDatum
finalize(Runner *runner, Transition *transition, NullableDatum state)
{
	NullableDatum arguments[FUNC_MAX_ARGS];

	arguments[0] = state;
	for (int i = 1; i < transition->final_nargs; i++)
		arguments[i] = (NullableDatum){.isnull = true};
	return invoke(runner, &transition->final, transition->running->call->inputcollid,
				  arguments, transition->final_nargs);
}

static void
step_aggregate(Runner *runner, Transition *transition, TupleTableSlot *previous,
			   TupleTableSlot *row)
{
	const Running *running = transition->running;
	NullableDatum state = restore_state(
		runner, transition,
		previous != NULL ? row_value(previous, running->state) : transition->initial);
	bool started = !transition->initial.isnull || !state.isnull ||
				   (running->started != 0 && previous != NULL &&
					DatumGetBool(row_value(previous, running->started).value));

	state = advance(runner, transition, state, &started, row);
	if (transition->length == -1)
		state = copy_value(transition, state);
	if (running->started != 0)
		row_set_value(row, running->started, (NullableDatum){BoolGetDatum(started)});
	if (running->state != running->result)
		row_set_value(row, running->result, finalize(runner, transition, state));
	if (OidIsValid(transition->serialize.fn_oid))
		state = invoke(runner, &transition->serialize, InvalidOid, &state, 1);
	row_set_value(row, running->state, state);
}

/* A count in the previous row; zero at the start of a partition. */
static int64
count_in(TupleTableSlot *previous, AttrNumber attno)
{
	return previous != NULL ? DatumGetInt64(row_value(previous, attno).value) : 0;
}

static NullableDatum
step_nth(const Running *running, TupleTableSlot *previous, TupleTableSlot *row)
{
	int64 before = count_in(previous, running->counter);

	if (before >= running->limit)
		return row_value(previous, running->result);
	return before == running->limit - 1 ? row_value(row, running->input) :
										  (NullableDatum){.isnull = true};
}

static NullableDatum
step_number(const Running *running, TupleTableSlot *previous, bool is_peer)
{
	int64 number = count_in(previous, running->result);

	if (running->kind == RUNNING_COUNT)
		number = Min(number + 1, running->limit);
	else if (!is_peer)
		number =
			1 + (running->kind == RUNNING_RANK ? count_in(previous, running->counter) :
												 number);
	return (NullableDatum){Int64GetDatum(number)};
}

void
runner_step(Runner *runner, TupleTableSlot *previous, bool is_peer, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(runner->context);
	ListCell *cell;
	ListCell *transition;

	MemoryContextReset(runner->context);
	forboth(cell, runner->running, transition, runner->transitions)
	{
		const Running *running = lfirst(cell);

		if (running->kind == RUNNING_AGGREGATE)
			step_aggregate(runner, lfirst(transition), previous, row);
		else if (running->kind == RUNNING_PREVIOUS)
			row_set_value(row, running->result, row_value(previous, running->input));
		else if (running->kind == RUNNING_NTH)
			row_set_value(row, running->result, step_nth(running, previous, row));
		else
			row_set_value(row, running->result, step_number(running, previous, is_peer));
	}
	MemoryContextSwitchTo(caller);
}
