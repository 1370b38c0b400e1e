/*
 * run.c
 *		Planning and executing Query trees, under the active snapshot.
 *
 * Operators build their queries afresh at each refresh, which is cheap.  Planning
 * is not, so each view keeps its plans, and finds one again by comparing trees.  A
 * tree names its bags by position and rounds their sizes, so a like change gives an
 * equal tree.  The owner of the cache locks the tables and handles invalidation.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/queryenvironment.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "delta/query/parsing.h"
#include "delta/query/query.h"

#define MAX_CACHED_PLANS 512
#define SOURCE_TEXT "<refresh of a materialized view>"

typedef struct CachedDeltaPlan
{
	Query *query;
	PlannedStmt *plan;
} CachedDeltaPlan;

typedef struct SinkReceiver
{
	DestReceiver receiver;
	RowSink sink;
	void *arg;
	MemoryContext context;
} SinkReceiver;

/* Refreshes do not nest, so there is one of each at a time. */
static PlanCache *plan_cache;
static TimestampTz old_clock_value;

void
run_begin(PlanCache *cache, TimestampTz old_clock)
{
	plan_cache = cache;
	old_clock_value = old_clock;
}

bool
run_clock_moved(void)
{
	return old_clock_value != GetCurrentTransactionStartTimestamp();
}

char *
bag_name(int position)
{
	return psprintf("bag%d", position);
}

/* Not while one of its plans runs. */
void
plan_cache_reset(PlanCache *cache)
{
	cache->entries = NIL;
	MemoryContextReset(cache->context);
}

static void
remember_plan(Query *query, PlannedStmt *plan)
{
	MemoryContext caller = MemoryContextSwitchTo(plan_cache->context);
	CachedDeltaPlan *entry;

	if (list_length(plan_cache->entries) >= MAX_CACHED_PLANS)
		plan_cache_reset(plan_cache);
	entry = palloc(sizeof(CachedDeltaPlan));
	entry->query = copyObject(query);
	entry->plan = copyObject(plan);
	plan_cache->entries = lappend(plan_cache->entries, entry);
	MemoryContextSwitchTo(caller);
}

/* For a query that reads whole tables.  The planner scribbles on it. */
static PlannedStmt *
plan_as_usual(Query *query)
{
	return pg_plan_query(query, SOURCE_TEXT, CURSOR_OPT_PARALLEL_OK, NULL);
}

static PlannedStmt *
get_plan(Query *query, const Bindings *bindings)
{
	PlannedStmt *plan;
	ListCell *cell;

	if (bindings == NULL)
		return plan_as_usual(query_with_clock_checks(query));

	foreach(cell, plan_cache->entries)
	{
		CachedDeltaPlan *entry = lfirst(cell);

		if (equal(entry->query, query))
			return entry->plan;
	}
	plan = plan_delta_query(query_with_clock_checks(query), SOURCE_TEXT);
	if (!plan->transientPlan)
		remember_plan(query, plan);
	return plan;
}

static QueryEnvironment *
bind_bags(const Bindings *bindings)
{
	QueryEnvironment *environment = create_queryEnv();
	ListCell *cell;

	foreach(cell, bindings->bags)
	{
		Bag *bag = lfirst(cell);
		EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));

		relation->md.name = bag_name(foreach_current_index(cell));
		relation->md.tupdesc = bag->desc;
		relation->md.enrtype = ENR_NAMED_TUPLESTORE;
		relation->md.enrtuples = (double) bag->count;
		relation->reldata = bag_store(bag);
		register_ENR(environment, relation);
	}
	return environment;
}

static ParamListInfo
bind_parameters(const Bindings *bindings)
{
	ParamListInfo list = makeParamList(OLD_CLOCK_PARAM + list_length(bindings->pointers));
	ListCell *cell;

	list->params[OLD_CLOCK_PARAM - 1] = (ParamExternData){
		.value = TimestampTzGetDatum(old_clock_value), .ptype = TIMESTAMPTZOID};
	foreach(cell, bindings->pointers)
		list->params[OLD_CLOCK_PARAM + foreach_current_index(cell)] = (ParamExternData){
			.value = PointerGetDatum(lfirst(cell)), .isnull = true, .ptype = INTERNALOID};
	return list;
}

/*
 * The pointers pass for null except while the plan runs.  As a query starts or ends,
 * pgaudit and auto_explain print its parameters, and a pointer would be an error.
 */
static void
show_pointers(ParamListInfo list, bool shown)
{
	for (int i = OLD_CLOCK_PARAM; list != NULL && i < list->numParams; i++)
		list->params[i].isnull = !shown;
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	SinkReceiver *receiver = (SinkReceiver *) self;
	MemoryContext executor = MemoryContextSwitchTo(receiver->context);

	receiver->sink(row, receiver->arg);
	MemoryContextSwitchTo(executor);
	return true;
}

static void
start_receiving(DestReceiver *self, int operation, TupleDesc desc)
{
}

static void
stop_receiving(DestReceiver *self)
{
}

static void
execute(Query *query, const Bindings *bindings, bool as_written, RowSink sink, void *arg)
{
	SinkReceiver receiver = {
		{receive_row, start_receiving, stop_receiving, stop_receiving, DestNone},
		sink,
		arg,
		CurrentMemoryContext};
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "protonbase query", ALLOCSET_DEFAULT_SIZES);
	PlannedStmt *plan;
	QueryDesc *execution;

	MemoryContextSwitchTo(context);
	plan = as_written ? plan_as_usual(copyObject(query)) : get_plan(query, bindings);
	execution =
		CreateQueryDesc(plan, SOURCE_TEXT, GetActiveSnapshot(), InvalidSnapshot,
						&receiver.receiver, bindings ? bind_parameters(bindings) : NULL,
						bindings ? bind_bags(bindings) : NULL, 0);
	ExecutorStart(execution, EXEC_FLAG_SKIP_TRIGGERS);
	show_pointers(execution->params, true);
	compat_executor_run(execution);
	show_pointers(execution->params, false);
	ExecutorFinish(execution);
	ExecutorEnd(execution);
	FreeQueryDesc(execution);
	MemoryContextSwitchTo(receiver.context);
	MemoryContextDelete(context);
}

/*
 * Pass each row of the query to "sink", which runs in the caller's memory context.
 * The query may use parallel workers, so the sink must not update or delete rows.
 * It fails on text that reads the clock: see parsing.c.
 */
void
run_query(Query *query, const Bindings *bindings, RowSink sink, void *arg)
{
	execute(query, bindings, false, sink, arg);
}

/* Likewise for a user's query, with no such check: no delta may build on the rows. */
void
run_query_as_written(Query *query, RowSink sink, void *arg)
{
	execute(query, NULL, true, sink, arg);
}

void
sink_into_bag(TupleTableSlot *row, void *bag)
{
	bag_add(bag, row);
}
