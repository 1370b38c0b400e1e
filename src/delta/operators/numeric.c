/*
 * numeric.c
 *		Exact sums, averages and variances from values that can be subtracted from.
 *
 * A numeric sum has the largest scale among its inputs, and cannot give back a NaN
 * or an infinity.  So the sums that we keep cover finite inputs only, and a census
 * counts the inputs of each scale and each special value.  The arithmetic below
 * chooses the scales that the server's own aggregates do.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "delta/operators/accumulator.h"

#define CLASS_NAN (-1)
#define CLASS_INFINITY (-2)
#define CLASS_MINUS_INFINITY (-3)

#define number(n) NumericGetDatum(int64_to_numeric(n))
#define multiply(a, b) DirectFunctionCall2(numeric_mul, a, b)
#define divide(a, b) DirectFunctionCall2(numeric_div, a, b)
#define with_scale(a, scale) DirectFunctionCall2(numeric_round, a, Int32GetDatum(scale))
#define scale_of(a) DatumGetInt32(DirectFunctionCall1(numeric_scale, a))
#define is_positive(a) DatumGetBool(DirectFunctionCall2(numeric_gt, a, number(0)))

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_numeric_class);
Datum
protonbase_numeric_class(PG_FUNCTION_ARGS)
{
	Numeric value = PG_GETARG_NUMERIC(0);

	if (numeric_is_nan(value))
		PG_RETURN_INT32(CLASS_NAN);
	if (numeric_is_inf(value))
		PG_RETURN_INT32(is_positive(NumericGetDatum(value)) ? CLASS_INFINITY :
															  CLASS_MINUS_INFINITY);
	PG_RETURN_INT32(scale_of(NumericGetDatum(value)));
}

/* The result if any input is not finite; else NULL. */
static const char *
special_result(NumericResult wanted, Datum census)
{
	bool above = census_count(census, CLASS_INFINITY) > 0;
	bool below = census_count(census, CLASS_MINUS_INFINITY) > 0;

	if (census_count(census, CLASS_NAN) > 0 || (above && below) ||
		((above || below) && wanted > NUMERIC_AVG))
		return "NaN";
	if (above || below)
		return above ? "Infinity" : "-Infinity";
	return NULL;
}

/*
 * The root at the scale of the square.  Rounding twice is safe with this many spare
 * digits: a root that is not exact lies further than that from any midpoint.
 */
static Datum
square_root(Datum square)
{
	int scale = scale_of(square);
	int spare =
		(int) strlen(DatumGetCString(DirectFunctionCall1(numeric_out, square))) + 4;

	return with_scale(
		DirectFunctionCall1(numeric_sqrt, with_scale(square, scale + spare)), scale);
}

static Datum
spread(NumericResult wanted, int64 count, int64 freedom, Datum sum, Datum squares)
{
	Datum numerator = DirectFunctionCall2(numeric_sub, multiply(number(count), squares),
										  multiply(sum, sum));
	Datum variance;

	if (!is_positive(numerator))
		return number(0);
	variance = divide(numerator, multiply(number(count), number(freedom)));
	return wanted >= NUMERIC_STDDEV_POP ? square_root(variance) : variance;
}

/* numeric_result(wanted, census, sum, sum of squares) */
PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_numeric_result);
Datum
protonbase_numeric_result(PG_FUNCTION_ARGS)
{
	NumericResult wanted = (NumericResult) PG_GETARG_INT32(0);
	Datum census = PG_GETARG_DATUM(1);
	int64 count = PG_ARGISNULL(1) ? 0 : census_total(census);
	int64 freedom = count - (wanted == NUMERIC_VAR_SAMP || wanted == NUMERIC_STDDEV_SAMP);
	const char *special;
	int scale;
	Datum sum;

	if (freedom <= 0)
		PG_RETURN_NULL();
	special = special_result(wanted, census);
	if (special != NULL)
		return DirectFunctionCall3(numeric_in, CStringGetDatum(special),
								   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

	scale = (int) census_highest(census);
	sum = with_scale(PG_GETARG_DATUM(2), scale);
	if (wanted == NUMERIC_SUM)
		return sum;
	if (wanted == NUMERIC_AVG)
		return divide(sum, number(count));
	return spread(wanted, count, freedom, sum, with_scale(PG_GETARG_DATUM(3), 2 * scale));
}
