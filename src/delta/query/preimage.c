/*
 * preimage.c
 *		The values that a chain of monotone steps can take into a range.
 *
 * This is interval arithmetic in doubles.  Each step is undone on both ends of a range,
 * and rounds outward, so the range never loses a value and nothing overflows.  Where a
 * step is not quite monotone, as at the end of a month or a change of the clocks, the
 * range is wider by that much, and only there.
 *
 * An "end" is -1 for the low one and 1 for the high one.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/float.h"
#include "utils/numeric.h"
#include "utils/rangetypes.h"

#include "compat.h"
#include "delta/query/monotone.h"

#define ONE_DAY ((double) USECS_PER_DAY)

/* Further than this from 2000, in days, the calendar is only approximated. */
#define CALENDAR_REACH 700000

/* Every whole number below this is a double. */
#define EXACT_LIMIT 9007199254740992.0

/* Each month has this day.  Adding months can put those from it on out of order. */
#define LAST_COMMON_DAY 28

typedef struct Range
{
	double low;
	double high;
} Range;

typedef struct Step
{
	MonotoneStep kind;
	double number;
	Oid type; /* of the operand */
	Datum operand;
} Step;

/* Past any error of the one operation that gave x.  NaN stands for "unknown". */
static double
outward(double x, int end)
{
	return isnan(x) ? end * HUGE_VAL : nextafter(x, end * HUGE_VAL);
}

static double
widen(double x, double fraction, int end)
{
	x = outward(x, end);
	return outward(x + end * (fabs(x) * fraction + FLT_MIN), end);
}

/* The nearest multiple of "unit" on the inner side. */
static double
inward(double x, double unit, int end)
{
	x = unit == 1 ? x : outward(x / unit, end);
	x = end < 0 ? ceil(x) : floor(x);
	x *= unit;
	return fabs(x) < EXACT_LIMIT ? x : outward(x, end);
}

/* For a whole x and amount. */
static double
shift(double x, double amount, int end)
{
	x += amount;
	return fabs(x) < EXACT_LIMIT ? x : outward(x, end);
}

static double
whole_end(double x, int end)
{
	return shift(x, 0, end);
}

static double
interval_end(const Interval *span, int end)
{
	double days = ((double) span->month * DAYS_PER_MONTH + span->day) * ONE_DAY;

	/* Where an interval can be infinite, it has the most months. */
	if (span->month == (end < 0 ? PG_INT32_MIN : PG_INT32_MAX))
		return end * HUGE_VAL;
	return shift(whole_end(days, end), whole_end((double) span->time, end), end);
}

static void
reject_type(Oid type)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("type %s has no place in this step", format_type_be(type)));
}

/* One end of a range around the value.  NaN stays NaN. */
static double
value_end(Oid type, Datum value, int end)
{
	double x;

	switch (type)
	{
		case INT2OID:
			return DatumGetInt16(value);
		case INT4OID:
			return DatumGetInt32(value);
		case INT8OID:
			return whole_end((double) DatumGetInt64(value), end);
		case FLOAT4OID:
			return DatumGetFloat4(value);
		case FLOAT8OID:
			return DatumGetFloat8(value);
		case NUMERICOID:
			x = DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value));
			return isnan(x) ? x : outward(x, end);
		case DATEOID:
			x = DatumGetDateADT(value);
			return DATE_NOT_FINITE(DatumGetDateADT(value)) ? x * HUGE_VAL :
															 whole_end(x * ONE_DAY, end);
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			x = (double) DatumGetTimestamp(value);
			return TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)) ? x * HUGE_VAL :
																	whole_end(x, end);
		case INTERVALOID:
			return interval_end(DatumGetIntervalP(value), end);
		default:
			reject_type(type);
			return 0;
	}
}

/* ---- The calendar ---- */

static bool
in_calendar(double time)
{
	return fabs(time) < CALENDAR_REACH * ONE_DAY;
}

/* The month of a time, counted from year 0; and how far into it that is. */
static int
month_of(int64 time, int64 *into)
{
	int days = (int) (time / USECS_PER_DAY - (time % USECS_PER_DAY < 0));
	int year;
	int month;
	int day;

	j2date(days + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	*into = time - (days - day + 1) * USECS_PER_DAY;
	return year * MONTHS_PER_YEAR + month - 1;
}

static double
time_in_month(int month, int64 into, int end)
{
	int year = (int) floor((double) month / MONTHS_PER_YEAR);
	int day = date2j(year, month - year * MONTHS_PER_YEAR + 1, 1) - POSTGRES_EPOCH_JDATE;

	return whole_end((double) (day * USECS_PER_DAY + into), end);
}

static double
undo_months(double y, double months, int end)
{
	int64 into;
	int month;

	if (!in_calendar(y) || !in_calendar(months * 31 * ONE_DAY))
		return outward(y + end * (fabs(months) + 1) * 31 * ONE_DAY, end);
	month = month_of((int64) y, &into) - (int) months;
	if (into < (LAST_COMMON_DAY - 1) * USECS_PER_DAY)
		return time_in_month(month, into, end);
	return end < 0 ? time_in_month(month, (LAST_COMMON_DAY - 1) * USECS_PER_DAY, end) :
					 time_in_month(month + 1, 0, end);
}

/* The low end goes up to the start of a unit, and the high one to the end of its own. */
static double
undo_cut_months(double y, double size, int end)
{
	int64 into;

	if (!in_calendar(y) || !(size >= 1 && size <= MONTHS_PER_YEAR))
		return end < 0 ? y : outward(y + size * 31 * ONE_DAY, end);
	return time_in_month((month_of((int64) y - (end < 0), &into) / (int) size + 1) *
							 (int) size,
						 end < 0 ? 0 : -1, end);
}

static double
undo_cut_time(double y, double size, int end)
{
	double monday = 2 * ONE_DAY;

	y = shift(inward(shift(y, -monday, end), size, end), monday, end);
	return end < 0 ? y : shift(y, size - 1, end);
}

/*
 * Months are 30.44 days long on average.  A run of them is within a few days of that, and
 * a single one within a tenth.
 */
static double
undo_age(double age, int end)
{
	return outward(age * (365.2425 / 360) + end * Min(0.15 * fabs(age), 12 * ONE_DAY),
				   end);
}

static double
undo_year(double year, int end)
{
	year = inward(year, 1, end);
	if (year < 1 || !in_calendar((year - 2000) * 366 * ONE_DAY))
		return outward(widen((year - 2000) * 365.2425 * ONE_DAY, 0.001, end) +
						   end * 800 * ONE_DAY,
					   end);
	return time_in_month(((int) year + (end > 0)) * MONTHS_PER_YEAR, end < 0 ? 0 : -1,
						 end);
}

/* ---- Time zones ---- */

/* The offsets from UTC that a zone has within some distance of an instant. */
static Range
offsets_around(const pg_tz *zone, double instant, double distance)
{
	pg_time_t since = timestamptz_to_time_t((TimestampTz) (instant - distance));
	pg_time_t until = timestamptz_to_time_t((TimestampTz) (instant + distance));
	Range offsets = {HUGE_VAL, -HUGE_VAL};
	int found;

	do
	{
		pg_time_t from = since;
		long before;
		long after;
		int is_dst;

		found =
			pg_next_dst_boundary(&from, &before, &is_dst, &since, &after, &is_dst, zone);
		if (found < 0)
			return (Range){-MAX_ZONE_OFFSET, MAX_ZONE_OFFSET};
		offsets.low = Min(offsets.low, (double) before * USECS_PER_SEC);
		offsets.high = Max(offsets.high, (double) before * USECS_PER_SEC);
	} while (found > 0 && since <= until);
	return offsets;
}

/* Those that can matter to a conversion that begins or ends at this time. */
static Range
offsets_near(const pg_tz *zone, double time)
{
	Range wide;

	if (zone == NULL || !in_calendar(time))
		return (Range){-MAX_ZONE_OFFSET, MAX_ZONE_OFFSET};
	wide = offsets_around(zone, time, 3 * MAX_ZONE_OFFSET);
	return offsets_around(zone, time,
						  2 * (Max(fabs(wide.low), fabs(wide.high)) + USECS_PER_HOUR));
}

/* As for the server, an abbreviation hides a zone of the same name. */
static Range
offsets_by_name(Datum operand, double time)
{
	char name[TZ_STRLEN_MAX + 1];
	int kind = UNKNOWN_FIELD;
	int offset;
	pg_tz *zone = NULL;

	text_to_cstring_buffer(DatumGetTextPP(operand), name, sizeof(name));
	compat_decode_abbreviation(
		downcase_truncate_identifier(name, (int) strlen(name), false), &kind, &offset,
		&zone);
	if (kind == TZ || kind == DTZ)
		return (Range){(double) offset * USECS_PER_SEC, (double) offset * USECS_PER_SEC};

	/* One that has changed its meaning may take it from any time of its zone. */
	if (kind == DYNTZ)
		return (Range){-ONE_DAY, ONE_DAY};
	return offsets_near(pg_tzset(name), time);
}

static double
undo_offset(double y, Range offsets, double direction, int end)
{
	return shift(y, -direction * (direction * end < 0 ? offsets.high : offsets.low), end);
}

static double
undo_session_zone(double y, double direction, int end)
{
	return undo_offset(y, offsets_near(session_timezone, y), direction, end);
}

/* The server adds months, then days, each in local time, and then the rest. */
static double
undo_advance(double y, const Step *step, int end)
{
	bool zoned = step->kind == STEP_ADVANCE_ZONED;
	int sign = step->number < 0 ? -1 : 1;
	const Interval *span;

	if (step->type != INTERVALOID)
		reject_type(step->type);
	span = DatumGetIntervalP(step->operand);
	if (span->month == PG_INT32_MIN || span->month == PG_INT32_MAX)
		return end * HUGE_VAL;

	y = shift(y, whole_end(-sign * (double) span->time, end), end);
	for (int pass = 0; pass < 2; pass++)
	{
		double count = (double) sign * (pass == 0 ? span->day : span->month);

		if (count == 0)
			continue;
		y = zoned ? undo_session_zone(y, -1, end) : y;
		y = pass == 0 ? shift(y, whole_end(-count * ONE_DAY, end), end) :
						undo_months(y, count, end);
		y = zoned ? undo_session_zone(y, 1, end) : y;
	}
	return y;
}

/* ---- Chains ---- */

static double
undo_add(double y, const Step *step, int end)
{
	double operand = value_end(step->type, step->operand, step->number < 0 ? end : -end);
	double amount = -step->number * operand;

	if (!isfinite(operand))
		return end * HUGE_VAL;
	return outward(y + (fabs(step->number) == 1 ? amount : outward(amount, end)), end);
}

static double
undo_round(double y, double direction, int end)
{
	y = inward(y, 1, end);
	return direction * end < 0 || (direction == 0 && y * end >= 0) ? shift(y, end, end) :
																	 y;
}

/* For a step that keeps the order. */
static double
undo_end(double y, const Step *step, int end)
{
	switch (step->kind)
	{
		case STEP_WHOLE:
			return inward(y, step->number, end);
		case STEP_BLUR:
			return outward(y + end * step->number, end);
		case STEP_INEXACT:
			return widen(y, step->number, end);
		case STEP_ADD:
			return undo_add(y, step, end);
		case STEP_MULTIPLY:
			return widen(y / fabs(step->number), 4 * DBL_EPSILON, end);
		case STEP_ROUND:
			return undo_round(y, step->number, end);
		case STEP_BIN:
			return end < 0 ? y : shift(y, value_end(step->type, step->operand, end), end);
		case STEP_CUT_TIME:
			return undo_cut_time(y, step->number, end);
		case STEP_CUT_MONTHS:
			return undo_cut_months(inward(y, 1, end), step->number, end);
		case STEP_AGE:
			return undo_age(y, end);
		case STEP_YEAR:
			return undo_year(y, end);
		case STEP_ADVANCE:
		case STEP_ADVANCE_ZONED:
			return undo_advance(y, step, end);
		case STEP_ZONE:
			y = inward(y, 1, end);
			return step->type == TEXTOID ?
					   undo_offset(y, offsets_by_name(step->operand, y), step->number,
								   end) :
					   undo_session_zone(y, step->number, end);
		default:
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unrecognized step: %d", (int) step->kind));
	}
}

/* Where NaN is above every number. */
static Range
range_between(double low, double high)
{
	return (Range){isnan(low) ? DBL_MAX : Min(low, DBL_MAX),
				   isnan(high) ? HUGE_VAL : Max(high, -DBL_MAX)};
}

static Range
compared_range(const Step *step)
{
	return range_between(
		step->number < 0 ? -HUGE_VAL : value_end(step->type, step->operand, -1),
		step->number > 0 ? HUGE_VAL : value_end(step->type, step->operand, 1));
}

static Range
range_operand(const Step *step)
{
	TypeCacheEntry *type = lookup_type_cache(step->type, TYPECACHE_RANGE_INFO);
	RangeBound lower;
	RangeBound upper;
	bool is_empty;

	if (type->rngelemtype == NULL)
		reject_type(step->type);
	range_deserialize(type, DatumGetRangeTypeP(step->operand), &lower, &upper, &is_empty);
	if (is_empty)
		return (Range){DBL_MAX, -DBL_MAX};
	return range_between(
		lower.infinite ? -HUGE_VAL : value_end(type->rngelemtype->type_id, lower.val, -1),
		upper.infinite ? HUGE_VAL : value_end(type->rngelemtype->type_id, upper.val, 1));
}

static Range
undo_step(Range y, const Step *step)
{
	if (step->kind == STEP_COMPARE)
		return compared_range(step);
	if (step->kind == STEP_WITHIN)
		return range_operand(step);
	if (step->kind == STEP_ABS)
		return (Range){-y.high, y.high};
	if (step->kind == STEP_MULTIPLY && step->number < 0)
		y = (Range){-y.high, -y.low};
	return (Range){undo_end(y.low, step, -1), undo_end(y.high, step, 1)};
}

/* The nearest of these to a whole x; "least" and "most" are exact as doubles. */
static int64
clamp(double x, int64 least, int64 most)
{
	return x <= (double) least ? least : x >= (double) most ? most : (int64) x;
}

static Datum
time_datum(double x, Oid type, int end)
{
	if (type == DATEOID)
	{
		x = inward(outward(x / ONE_DAY, end), 1, end);
		return DateADTGetDatum(x < -POSTGRES_EPOCH_JDATE ? DATEVAL_NOBEGIN :
							   x >= DATE_END_JULIAN - POSTGRES_EPOCH_JDATE ?
														   DATEVAL_NOEND :
														   (DateADT) x);
	}

	/* A low end just before the first time, or a high one after the last, is no wider. */
	return TimestampGetDatum(x < (double) MIN_TIMESTAMP	 ? DT_NOBEGIN :
							 x >= (double) END_TIMESTAMP ? DT_NOEND :
														   (Timestamp) x);
}

/* A value of the type that admits every value that x does. */
static Datum
end_datum(double x, Oid type, int end)
{
	/* NaN is above infinity. */
	if (x == HUGE_VAL && (type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID))
		x = end > 0 ? get_float8_nan() : DBL_MAX;
	switch (type)
	{
		case INT2OID:
			return Int16GetDatum((int16) clamp(x, PG_INT16_MIN, PG_INT16_MAX));
		case INT4OID:
			return Int32GetDatum((int32) clamp(x, PG_INT32_MIN, PG_INT32_MAX));
		case INT8OID:
			return Int64GetDatum(clamp(x, PG_INT64_MIN, PG_INT64_MAX));
		case FLOAT4OID:
			return Float4GetDatum(fabs(x) > FLT_MAX ? (float4) (x * HUGE_VAL) :
													  (float4) x);
		case FLOAT8OID:
			return Float8GetDatum(x);
		case NUMERICOID:
			return DirectFunctionCall1(float8_numeric, Float8GetDatum(x));
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return time_datum(x, type, end);
		default:
			reject_type(type);
			return 0;
	}
}

static Step
step_at(FunctionCallInfo fcinfo, int first)
{
	if (first + 3 > PG_NARGS() || get_fn_expr_argtype(fcinfo->flinfo, first) != INT4OID ||
		get_fn_expr_argtype(fcinfo->flinfo, first + 1) != FLOAT8OID)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("each step needs an integer, a double precision and an operand"));
	return (Step){(MonotoneStep) PG_GETARG_INT32(first), PG_GETARG_FLOAT8(first + 1),
				  get_fn_expr_argtype(fcinfo->flinfo, first + 2),
				  PG_GETARG_DATUM(first + 2)};
}

/* range_end(sample anyelement, is_high boolean, VARIADIC steps "any") */
PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_range_end);
Datum
protonbase_range_end(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_rettype(fcinfo->flinfo);
	bool has_nan = type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID;
	Range range = {-HUGE_VAL, HUGE_VAL};
	bool admits_nan = false;

	for (int i = 1; i < PG_NARGS(); i++)
		if (PG_ARGISNULL(i))
			PG_RETURN_NULL();
	for (int i = 2; i < PG_NARGS(); i += 3)
	{
		Step step = step_at(fcinfo, i);

		range = undo_step(range, &step);
		range.low = isnan(range.low) ? -HUGE_VAL : range.low;
		range.high = isnan(range.high) ? HUGE_VAL : range.high;

		/* No step changes NaN, even one that reverses the order. */
		admits_nan |= has_nan && i == 2 && range.high == HUGE_VAL;
	}
	if (PG_GETARG_BOOL(1))
		PG_RETURN_DATUM(end_datum(admits_nan ? HUGE_VAL : range.high, type, 1));
	PG_RETURN_DATUM(end_datum(range.low, type, -1));
}
