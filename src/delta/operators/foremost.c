/*
 * foremost.c
 *		The aggregate that finds a group's lowest or highest few values.
 *
 *		foremost(value, highest, to_store)
 *
 * gives up to MAX_FOREMOST values that are not NULL, the extreme first.  With "to_store"
 * it gives only as many as foremost_to_keep() allows.  It gives NULL if that is none, or
 * if a long value was ever among them.  A row costs about two comparisons, sorted or not.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "libpq/pqformat.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/sortsupport.h"

#include "compat.h"
#include "delta/operators/aggregate.h"

/* So that reading a group again costs at most so many rows for each extreme that left. */
#define ROWS_PER_VALUE 16

#define MAX_VALUE_BYTES 256
#define MAX_STORED_BYTES 768

/* What all groups of one call share. */
typedef struct Ranking
{
	Oid type;
	bool highest;
	bool to_store;
	int16 length;
	bool by_value;
	char alignment;
	SortSupportData order;
} Ranking;

typedef struct Foremost
{
	Ranking *ranking;
	int64 rows;
	bool gave_up;
	int count;
	int capacity;
	Datum *values; /* the extreme first */
} Foremost;

static Size
value_bytes(Datum value, int16 length)
{
	return length == -1 ? toast_raw_datum_size(value) :
		   length > 0	? (Size) length :
						  datumGetSize(value, false, length);
}

/* The extreme has a column of its own, so one value is no use. */
int
foremost_to_keep(const Datum *values, int count, int16 length, int64 rows)
{
	int most = (int) Min(Min(count, MAX_FOREMOST), rows / ROWS_PER_VALUE);
	Size bytes = 0;
	int kept = 0;

	while (kept < most &&
		   (bytes += value_bytes(values[kept], length)) <= MAX_STORED_BYTES)
		kept++;
	return kept > 1 ? kept : 0;
}

static Ranking *
ranking_of(FunctionCallInfo fcinfo, Oid type, Oid collation, bool highest, bool to_store)
{
	Ranking *ranking = fcinfo->flinfo->fn_extra;
	TypeCacheEntry *entry;
	MemoryContext caller;

	if (ranking != NULL)
		return ranking;
	entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	if (!OidIsValid(entry->lt_opr) || !OidIsValid(entry->gt_opr))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("could not identify an ordering operator for type %s",
							   format_type_be(type))));
	caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	ranking = palloc(sizeof(Ranking));
	*ranking = (Ranking){type,			highest,		 to_store,
						 entry->typlen, entry->typbyval, entry->typalign};
	ranking->order.ssup_cxt = CurrentMemoryContext;
	ranking->order.ssup_collation = collation;
	PrepareSortSupportFromOrderingOp(highest ? entry->gt_opr : entry->lt_opr,
									 &ranking->order);
	MemoryContextSwitchTo(caller);
	return fcinfo->flinfo->fn_extra = ranking;
}

static MemoryContext
state_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "function of foremost() called outside an aggregate");
	return context;
}

static Foremost *
foremost_create(Ranking *ranking, MemoryContext context)
{
	Foremost *state = MemoryContextAlloc(context, sizeof(Foremost));

	*state = (Foremost){.ranking = ranking, .capacity = 4};
	state->values = MemoryContextAlloc(context, state->capacity * sizeof(Datum));
	return state;
}

static inline bool
precedes(Ranking *ranking, Datum a, Datum b)
{
	return ApplySortComparator(a, false, b, false, &ranking->order) < 0;
}

/* Where a value belongs: before those that it equals, which are then the first to go. */
static int
position_for(const Foremost *state, Datum value)
{
	int low = 1;
	int high = state->count;

	if (high == 0 || !precedes(state->ranking, state->values[0], value))
		return 0;
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (precedes(state->ranking, state->values[middle], value))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void
consider(Foremost *state, Datum value, MemoryContext context)
{
	Ranking *ranking = state->ranking;
	int position;

	if (state->gave_up || (state->count == MAX_FOREMOST &&
						   !precedes(ranking, value, state->values[MAX_FOREMOST - 1])))
		return;
	if (!ranking->by_value)
	{
		MemoryContext caller;

		state->gave_up = value_bytes(value, ranking->length) > MAX_VALUE_BYTES;
		if (state->gave_up)
			return;
		caller = MemoryContextSwitchTo(context);
		value = ranking->length == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value)) :
										datumCopy(value, false, ranking->length);
		MemoryContextSwitchTo(caller);
		if (state->count == MAX_FOREMOST)
			pfree(DatumGetPointer(state->values[MAX_FOREMOST - 1]));
	}
	state->count = Min(state->count, MAX_FOREMOST - 1);
	if (state->count == state->capacity)
	{
		state->capacity *= 2;
		state->values = repalloc(state->values, state->capacity * sizeof(Datum));
	}
	position = position_for(state, value);
	memmove(state->values + position + 1, state->values + position,
			(state->count++ - position) * sizeof(Datum));
	state->values[position] = value;
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_foremost_step);
Datum
protonbase_foremost_step(PG_FUNCTION_ARGS)
{
	MemoryContext context = state_context(fcinfo);
	Foremost *state = PG_ARGISNULL(0) ? NULL : (Foremost *) PG_GETARG_POINTER(0);

	if (state == NULL)
		state = foremost_create(ranking_of(fcinfo, get_fn_expr_argtype(fcinfo->flinfo, 1),
										   PG_GET_COLLATION(),
										   !PG_ARGISNULL(2) && PG_GETARG_BOOL(2),
										   !PG_ARGISNULL(3) && PG_GETARG_BOOL(3)),
								context);
	if (!PG_ARGISNULL(1))
	{
		state->rows++;
		consider(state, PG_GETARG_DATUM(1), context);
	}
	PG_RETURN_POINTER(state);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_foremost_combine);
Datum
protonbase_foremost_combine(PG_FUNCTION_ARGS)
{
	MemoryContext context = state_context(fcinfo);
	Foremost *state = PG_ARGISNULL(0) ? NULL : (Foremost *) PG_GETARG_POINTER(0);
	Foremost *other = PG_ARGISNULL(1) ? NULL : (Foremost *) PG_GETARG_POINTER(1);

	if (other != NULL)
	{
		if (state == NULL)
			state = foremost_create(other->ranking, context);
		state->rows += other->rows;
		state->gave_up |= other->gave_up;
		for (int i = 0; i < other->count; i++)
			consider(state, other->values[i], context);
	}
	fcinfo->isnull = state == NULL;
	PG_RETURN_POINTER(state);
}

static ArrayType *
first_values(const Foremost *state, int count)
{
	const Ranking *ranking = state->ranking;

	return construct_array(state->values, count, ranking->type, ranking->length,
						   ranking->by_value, ranking->alignment);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_foremost_write);
Datum
protonbase_foremost_write(PG_FUNCTION_ARGS)
{
	Foremost *state = (Foremost *) PG_GETARG_POINTER(0);
	ArrayType *values = first_values(state, state->count);
	StringInfoData buffer;

	pq_begintypsend(&buffer);
	pq_sendint32(&buffer, state->ranking->order.ssup_collation);
	pq_sendbyte(&buffer, state->ranking->highest);
	pq_sendbyte(&buffer, state->ranking->to_store);
	pq_sendbyte(&buffer, state->gave_up);
	pq_sendint64(&buffer, state->rows);
	pq_sendbytes(&buffer, (char *) values, (int) VARSIZE(values));
	PG_RETURN_BYTEA_P(pq_endtypsend(&buffer));
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_foremost_read);
Datum
protonbase_foremost_read(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);
	StringInfoData buffer = {.data = VARDATA_ANY(bytes),
							 .len = (int) VARSIZE_ANY_EXHDR(bytes)};
	Foremost *state = palloc0(sizeof(Foremost));
	Oid collation = pq_getmsgint(&buffer, sizeof(Oid));
	bool highest = pq_getmsgbyte(&buffer);
	bool to_store = pq_getmsgbyte(&buffer);
	ArrayType *values = palloc(buffer.len);
	Ranking *ranking;

	state->gave_up = pq_getmsgbyte(&buffer);
	state->rows = pq_getmsgint64(&buffer);
	pq_copymsgbytes(&buffer, (char *) values, buffer.len - buffer.cursor);
	ranking = ranking_of(fcinfo, ARR_ELEMTYPE(values), collation, highest, to_store);
	state->ranking = ranking;
	deconstruct_array(values, ranking->type, ranking->length, ranking->by_value,
					  ranking->alignment, &state->values, NULL, &state->count);
	PG_RETURN_POINTER(state);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_foremost_final);
Datum
protonbase_foremost_final(PG_FUNCTION_ARGS)
{
	Foremost *state = PG_ARGISNULL(0) ? NULL : (Foremost *) PG_GETARG_POINTER(0);
	int count;

	if (state == NULL || state->gave_up)
		PG_RETURN_NULL();
	count = state->ranking->to_store ?
				foremost_to_keep(state->values, state->count, state->ranking->length,
								 state->rows) :
				state->count;
	if (count == 0)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(first_values(state, count));
}
