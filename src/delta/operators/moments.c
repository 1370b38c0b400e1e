/*
 * moments.c
 *		Aggregates that sum floats, their squares and their products exactly.
 *
 * Nothing is rounded, so the order of the rows does not matter, and any of them can be
 * taken out again.  statistics.c makes the results that users ask for.
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "compat.h"
#include "delta/operators/moments.h"

#define COUNTS (1 + 2 * SPECIAL_FLOATS)
#define SUMS 5

/* The fields of a Moments in the order in which they are stored. */
static int64 *
nth_count(Moments *moments, int n)
{
	return n == 0 ?
			   &moments->count :
			   &moments->specials[(n - 1) / SPECIAL_FLOATS][(n - 1) % SPECIAL_FLOATS];
}

static BigFloat *
nth_sum(Moments *moments, int n)
{
	if (n == SUMS - 1)
		return &moments->products;
	return n % 2 == 0 ? &moments->sums[n / 2] : &moments->squares[n / 2];
}

/* A bit for each field that is not zero, and then those fields. */
static Datum
moments_write(Moments *moments)
{
	StringInfoData buffer;
	uint16 present = 0;

	for (int i = 0; i < COUNTS; i++)
		present |= (*nth_count(moments, i) != 0) << i;
	for (int i = 0; i < SUMS; i++)
		present |= (bigfloat_sign(*nth_sum(moments, i)) != 0) << (COUNTS + i);

	pq_begintypsend(&buffer);
	pq_sendint16(&buffer, present);
	for (int i = 0; i < COUNTS; i++)
		if (present & 1 << i)
			pq_sendint64(&buffer, *nth_count(moments, i));
	for (int i = 0; i < SUMS; i++)
		if (present & 1 << (COUNTS + i))
			bigfloat_write(&buffer, *nth_sum(moments, i));
	PG_RETURN_BYTEA_P(pq_endtypsend(&buffer));
}

Moments *
moments_read(Datum packed)
{
	bytea *bytes = DatumGetByteaPP(packed);
	StringInfoData buffer = {.data = VARDATA_ANY(bytes),
							 .len = (int) VARSIZE_ANY_EXHDR(bytes)};
	Moments *moments = palloc0(sizeof(Moments));
	uint32 present = pq_getmsgint(&buffer, 2);

	for (int i = 0; i < COUNTS; i++)
		if (present & 1 << i)
			*nth_count(moments, i) = pq_getmsgint64(&buffer);
	for (int i = 0; i < SUMS; i++)
		if (present & 1 << (COUNTS + i))
			*nth_sum(moments, i) = bigfloat_read(&buffer);
	pq_getmsgend(&buffer);
	return moments;
}

/* Add or subtract "other", and return "moments". */
static Moments *
merge(Moments *moments, Moments *other, int sign)
{
	for (int i = 0; i < COUNTS; i++)
		*nth_count(moments, i) += sign * *nth_count(other, i);
	for (int i = 0; i < SUMS; i++)
		bigfloat_add(nth_sum(moments, i), *nth_sum(other, i), sign);
	return moments;
}

Datum
moments_add(PG_FUNCTION_ARGS)
{
	return moments_write(
		merge(moments_read(PG_GETARG_DATUM(0)), moments_read(PG_GETARG_DATUM(1)), 1));
}

Datum
moments_subtract(PG_FUNCTION_ARGS)
{
	return moments_write(
		merge(moments_read(PG_GETARG_DATUM(0)), moments_read(PG_GETARG_DATUM(1)), -1));
}

bool
aggregate_yields_moments(Oid function)
{
	return function >= FirstNormalObjectId && get_func_rettype(function) == BYTEAOID &&
		   get_func_namespace(function) == catalog_store_schema();
}

/*
 * Switch to the aggregate's memory context, and return the state that is its first
 * argument, or a new one.
 */
static inline Moments *
enter_state(FunctionCallInfo fcinfo, MemoryContext *caller)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate function called in non-aggregate context");
	*caller = MemoryContextSwitchTo(context);
	return PG_ARGISNULL(0) ? palloc0(sizeof(Moments)) : (Moments *) PG_GETARG_POINTER(0);
}

static inline void
add_value(Moments *moments, Axis axis, double value, bool with_square, int sign)
{
	if (isnan(value))
		moments->specials[axis][SPECIAL_NAN] += sign;
	else if (isinf(value))
		moments->specials[axis][value > 0 ? SPECIAL_INFINITY : SPECIAL_MINUS_INFINITY] +=
			sign;
	else if (value == 0)
		moments->specials[axis][SPECIAL_MINUS_ZERO] += signbit(value) ? sign : 0;
	else
	{
		bigfloat_add_double(&moments->sums[axis], sign * value);
		if (with_square)
			bigfloat_add_product(&moments->squares[axis], sign * value, value);
	}
}

/* Put one row of (state, x) or (state, y, x) in, or take it out. */
static Datum
step(FunctionCallInfo fcinfo, bool with_squares, int sign)
{
	MemoryContext caller;
	Moments *moments = enter_state(fcinfo, &caller);
	int last = PG_NARGS() - 1;

	if (!PG_ARGISNULL(1) && !PG_ARGISNULL(last))
	{
		double x = PG_GETARG_FLOAT8(last);
		double y = PG_GETARG_FLOAT8(1);

		moments->count += sign;
		add_value(moments, AXIS_X, x, with_squares, sign);
		if (last > 1)
			add_value(moments, AXIS_Y, y, with_squares, sign);
		if (last > 1 && isfinite(x) && isfinite(y))
			bigfloat_add_product(&moments->products, sign * x, y);
	}
	MemoryContextSwitchTo(caller);
	PG_RETURN_POINTER(moments);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_sums_step);
Datum
protonbase_sums_step(PG_FUNCTION_ARGS)
{
	return step(fcinfo, false, 1);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_sums_undo);
Datum
protonbase_sums_undo(PG_FUNCTION_ARGS)
{
	return step(fcinfo, false, -1);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_squares_step);
Datum
protonbase_squares_step(PG_FUNCTION_ARGS)
{
	return step(fcinfo, true, 1);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_squares_undo);
Datum
protonbase_squares_undo(PG_FUNCTION_ARGS)
{
	return step(fcinfo, true, -1);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_moments_combine);
Datum
protonbase_moments_combine(PG_FUNCTION_ARGS)
{
	MemoryContext caller;
	Moments *moments = enter_state(fcinfo, &caller);

	if (!PG_ARGISNULL(1))
		merge(moments, (Moments *) PG_GETARG_POINTER(1), 1);
	MemoryContextSwitchTo(caller);
	PG_RETURN_POINTER(moments);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_moments_write);
Datum
protonbase_moments_write(PG_FUNCTION_ARGS)
{
	return moments_write((Moments *) PG_GETARG_POINTER(0));
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_moments_read);
Datum
protonbase_moments_read(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(moments_read(PG_GETARG_DATUM(0)));
}
