/*
 * numeric.c
 *		Exact sums, averages and variances from values that can be subtracted from.
 *
 * A numeric sum has the largest scale among its inputs, and cannot give back a NaN
 * or an infinity.  So the sums that we keep cover finite inputs only, and a census
 * counts the inputs of each scale and each special value.  The arithmetic below
 * chooses the scales that the server's own aggregates do.
 *
 * Those aggregates work in a wider form than numeric can store.  Where a sum or a square
 * does not fit, we raise an error, after which a refresh runs the query as written.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "delta/operators/accumulator.h"

#define CLASS_NAN (-1)
#define CLASS_INFINITY (-2)
#define CLASS_MINUS_INFINITY (-3)

/* A product with more decimals than this is rounded, without a word. */
#define MAX_STORED_SCALE 16383

#define number(n) NumericGetDatum(int64_to_numeric(n))
#define parse(text)                                                                      \
	DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), \
						Int32GetDatum(-1))
#define subtract(a, b) DirectFunctionCall2(numeric_sub, a, b)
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
 * The root at the scale of the square.  The server's root has been rounded once already,
 * perhaps up to a midpoint, so rounding it again can give one unit too much.
 */
static Datum
square_root(Datum square)
{
	int scale = scale_of(square);
	Datum root = with_scale(DirectFunctionCall1(numeric_sqrt, square), scale);
	Datum half_unit = parse(psprintf("5e-%d", scale + 1));
	Datum midpoint = subtract(root, half_unit);

	if (is_positive(root) && is_positive(subtract(multiply(midpoint, midpoint), square)))
		return with_scale(subtract(midpoint, half_unit), scale);
	return root;
}

static Datum
spread(NumericResult wanted, int64 count, int64 freedom, Datum sum, Datum squares)
{
	Datum numerator = subtract(multiply(number(count), squares), multiply(sum, sum));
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
		return parse(special);

	scale = (int) census_highest(census);
	sum = with_scale(PG_GETARG_DATUM(2), scale);
	if (wanted == NUMERIC_SUM)
		return sum;
	if (wanted == NUMERIC_AVG)
		return divide(sum, number(count));
	if (2 * scale > MAX_STORED_SCALE)
		ereport(
			ERROR,
			(errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			 errmsg("the square of a value with %d decimals does not fit type numeric",
					scale),
			 errhint("Refresh the view, which recomputes it.")));
	return spread(wanted, count, freedom, sum, with_scale(PG_GETARG_DATUM(3), 2 * scale));
}
