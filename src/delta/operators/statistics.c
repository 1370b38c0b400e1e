/*
 * statistics.c
 *		Sums, averages, variances and regressions of floats, from their exact moments.
 *
 * Each is a quotient of exact numbers, rounded once, or the root of such a quotient.
 * NULL, NaN, the infinities and -0 come out as from the server's own aggregates.  Those
 * can overflow on the way to a result; ours only if the result itself does.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "utils/float.h"

#include "delta/operators/moments.h"

static bool
all_finite(const Moments *moments, Axis axis)
{
	const int64 *specials = moments->specials[axis];

	return specials[SPECIAL_NAN] == 0 && specials[SPECIAL_INFINITY] == 0 &&
		   specials[SPECIAL_MINUS_INFINITY] == 0;
}

/* The sum of values that are not all finite. */
static double
special_sum(const Moments *moments, Axis axis)
{
	bool above = moments->specials[axis][SPECIAL_INFINITY] > 0;
	bool below = moments->specials[axis][SPECIAL_MINUS_INFINITY] > 0;

	if (moments->specials[axis][SPECIAL_NAN] > 0 || (above && below))
		return get_float8_nan();
	return above ? get_float8_infinity() : -get_float8_infinity();
}

/* The sum, for a type with this largest value and this precision. */
static double
total(const Moments *moments, double largest, double epsilon)
{
	BigFloat limit = {0};
	double sum;
	double excess;

	if (!all_finite(moments, AXIS_X))
		return special_sum(moments, AXIS_X);
	if (moments->specials[AXIS_X][SPECIAL_MINUS_ZERO] == moments->count)
		return -0.0;
	sum = bigfloat_round(moments->sums[AXIS_X]);
	if (fabs(sum) <= largest)
		return sum;

	/* The server may get by, as each of its additions can round a little away. */
	bigfloat_add_double(&limit, largest);
	excess = fabs(bigfloat_divide(moments->sums[AXIS_X], limit)) - 1;
	if (excess > (double) moments->count * epsilon / 2)
		float_overflow_error();
	return copysign(largest, sum);
}

static double
mean(const Moments *moments, Axis axis)
{
	if (!all_finite(moments, axis))
		return special_sum(moments, axis);
	return bigfloat_divide(moments->sums[axis], bigfloat_from_integer(moments->count));
}

/* a * b - c * d */
static BigFloat
determinant(BigFloat a, BigFloat b, BigFloat c, BigFloat d)
{
	BigFloat result = bigfloat_multiply(a, b);

	bigfloat_add(&result, bigfloat_multiply(c, d), -1);
	return result;
}

/* The sum of the products of deviations from the mean, times the count. */
static BigFloat
scatter(const Moments *moments, Axis a, Axis b)
{
	return determinant(bigfloat_from_integer(moments->count),
					   a == b ? moments->squares[a] : moments->products, moments->sums[a],
					   moments->sums[b]);
}

/* That sum itself, divided by "freedom". */
static double
covariance(const Moments *moments, Axis a, Axis b, int64 freedom)
{
	double result;

	if (!all_finite(moments, a) || !all_finite(moments, b))
		return get_float8_nan();
	result = bigfloat_divide(scatter(moments, a, b),
							 bigfloat_multiply(bigfloat_from_integer(moments->count),
											   bigfloat_from_integer(freedom)));
	if (isinf(result))
		float_overflow_error();
	return result;
}

/* As for the server, deviations whose squares underflow count as none. */
static bool
is_constant(const Moments *moments, Axis axis)
{
	return covariance(moments, axis, axis, 1) == 0;
}

static bool
is_null(const Moments *moments, FloatResult wanted)
{
	if (moments->count <= 0)
		return wanted != FLOAT_REGR_COUNT;
	switch (wanted)
	{
		case FLOAT_VAR_SAMP:
		case FLOAT_STDDEV_SAMP:
		case FLOAT_COVAR_SAMP:
			return moments->count == 1;
		case FLOAT_CORR:
			return is_constant(moments, AXIS_X) || is_constant(moments, AXIS_Y);
		case FLOAT_REGR_R2:
		case FLOAT_REGR_SLOPE:
		case FLOAT_REGR_INTERCEPT:
			return is_constant(moments, AXIS_X);
		default:
			return false;
	}
}

/* What describes the line of best fit, where is_null() has found that there is one. */
static double
regression(const Moments *moments, FloatResult wanted)
{
	BigFloat xx = scatter(moments, AXIS_X, AXIS_X);
	BigFloat xy = scatter(moments, AXIS_X, AXIS_Y);
	double r2;

	if (wanted == FLOAT_REGR_R2 && is_constant(moments, AXIS_Y))
		return 1;
	if (!all_finite(moments, AXIS_X) || !all_finite(moments, AXIS_Y))
		return get_float8_nan();
	if (wanted == FLOAT_REGR_SLOPE)
		return bigfloat_divide(xy, xx);
	if (wanted == FLOAT_REGR_INTERCEPT)
		return bigfloat_divide(determinant(moments->sums[AXIS_Y],
										   moments->squares[AXIS_X],
										   moments->sums[AXIS_X], moments->products),
							   xx);
	r2 = bigfloat_divide(bigfloat_multiply(xy, xy),
						 bigfloat_multiply(xx, scatter(moments, AXIS_Y, AXIS_Y)));
	return wanted == FLOAT_CORR ? bigfloat_sign(xy) * sqrt(r2) : r2;
}

static double
result_of(const Moments *moments, FloatResult wanted)
{
	int64 count = moments->count;

	switch (wanted)
	{
		case FLOAT_SUM:
			return total(moments, DBL_MAX, DBL_EPSILON);
		case FLOAT_SUM_OF_FLOAT4:
			return total(moments, FLT_MAX, FLT_EPSILON);
		case FLOAT_AVG:
		case FLOAT_REGR_AVGX:
			return mean(moments, AXIS_X);
		case FLOAT_REGR_AVGY:
			return mean(moments, AXIS_Y);
		case FLOAT_VAR_POP:
			return covariance(moments, AXIS_X, AXIS_X, count);
		case FLOAT_VAR_SAMP:
			return covariance(moments, AXIS_X, AXIS_X, count - 1);
		case FLOAT_STDDEV_POP:
			return sqrt(covariance(moments, AXIS_X, AXIS_X, count));
		case FLOAT_STDDEV_SAMP:
			return sqrt(covariance(moments, AXIS_X, AXIS_X, count - 1));
		case FLOAT_REGR_COUNT:
			return (double) count;
		case FLOAT_REGR_SXX:
			return covariance(moments, AXIS_X, AXIS_X, 1);
		case FLOAT_REGR_SYY:
			return covariance(moments, AXIS_Y, AXIS_Y, 1);
		case FLOAT_REGR_SXY:
			return covariance(moments, AXIS_X, AXIS_Y, 1);
		case FLOAT_COVAR_POP:
			return covariance(moments, AXIS_X, AXIS_Y, count);
		case FLOAT_COVAR_SAMP:
			return covariance(moments, AXIS_X, AXIS_Y, count - 1);
		case FLOAT_CORR:
		case FLOAT_REGR_R2:
		case FLOAT_REGR_SLOPE:
		case FLOAT_REGR_INTERCEPT:
			return regression(moments, wanted);
	}
	elog(ERROR, "unrecognized result of a float aggregate: %d", (int) wanted);
}

/* float_result(wanted, moments), where NULL moments are those of no rows. */
PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_float_result);
Datum
protonbase_float_result(PG_FUNCTION_ARGS)
{
	FloatResult wanted = (FloatResult) PG_GETARG_INT32(0);
	Moments *moments =
		PG_ARGISNULL(1) ? palloc0(sizeof(Moments)) : moments_read(PG_GETARG_DATUM(1));

	if (PG_ARGISNULL(0) || is_null(moments, wanted))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(result_of(moments, wanted));
}
