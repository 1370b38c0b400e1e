/*
 * bigfloat.c
 *		Binary numbers of any precision, in which floats add and multiply exactly.
 *
 * A digit is worth 32 bits but has 64, so an addition touches three digits and carries
 * nothing.  Only the digits between the lowest and the highest bit ever added exist:
 * three or four for everyday data, and some 130 for squares of all magnitudes.
 *
 * In *normal form*, the digits have one sign and fit 32 bits, and neither end is zero.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "libpq/pqformat.h"
#include "port/pg_bitutils.h"

#include "delta/operators/bigfloat.h"

#define DIGIT_BITS 32
#define DIGIT_MASK INT64CONST(0xFFFFFFFF)

/* No digit can overflow in so many additions. */
#define MAX_ADDITIONS (1 << 30)

/* No sum of products of doubles has a digit further than this from the point. */
#define MAX_STORED_PLACE 72

/* The magnitude of a double is mantissa * 2^exponent. */
typedef struct Parts
{
	uint64 mantissa;
	int exponent;
	int sign;
} Parts;

/* (high + low) * 2^exponent, where "low" is what rounding left out of "high". */
typedef struct Approximation
{
	double high;
	double low;
	int exponent;
} Approximation;

static inline Parts
take_apart(double value)
{
	const uint64 hidden_bit = UINT64CONST(1) << (DBL_MANT_DIG - 1);
	uint64 bits;
	int biased;

	memcpy(&bits, &value, sizeof(bits));
	biased = (int) (bits >> (DBL_MANT_DIG - 1)) & 0x7FF;
	return (Parts){(bits & (hidden_bit - 1)) | (biased > 0 ? hidden_bit : 0),
				   Max(biased, 1) - 1 + DBL_MIN_EXP - DBL_MANT_DIG, bits >> 63 ? -1 : 1};
}

/* Make room for the digits from place "low" up to, but not including, place "end". */
static void
widen(BigFloat *number, int low, int end)
{
	int64 *digits;

	if (number->length > 0)
	{
		low = Min(low, number->low);
		end = Max(end, number->low + number->length);
	}
	digits = palloc0((end - low) * sizeof(int64));
	if (number->length > 0)
	{
		memcpy(digits + (number->low - low), number->digits,
			   number->length * sizeof(int64));
		pfree(number->digits);
	}
	*number = (BigFloat){digits, (int16) low, (int16) (end - low), number->additions};
}

/* Write the digits of sign * value, and one more.  False if that product is negative. */
static bool
carry(BigFloat value, int sign, int64 *digits)
{
	int64 carried = 0;

	for (int i = 0; i < value.length; i++)
	{
		carried += sign * value.digits[i];
		digits[i] = carried & DIGIT_MASK;
		carried = (carried - digits[i]) / (DIGIT_MASK + 1);
	}
	digits[value.length] = carried;
	return carried >= 0;
}

/* A copy in normal form. */
static BigFloat
normalize(BigFloat value)
{
	int64 *digits = palloc((value.length + 1) * sizeof(int64));
	int sign = carry(value, 1, digits) ? 1 : -1;
	int first = 0;
	int end = value.length + 1;

	if (sign < 0)
		carry(value, sign, digits);
	while (end > 0 && digits[end - 1] == 0)
		end--;
	while (first < end && digits[first] == 0)
		first++;
	for (int i = first; i < end; i++)
		digits[i - first] = sign * digits[i];
	if (end > 0)
		return (BigFloat){digits, (int16) (value.low + first), (int16) (end - first), 0};
	pfree(digits);
	return (BigFloat){0};
}

/* Add sign * word * 2^exponent. */
static inline void
add_word(BigFloat *sum, uint64 word, int exponent, int sign)
{
	int shift = exponent & (DIGIT_BITS - 1);
	int place = (exponent - shift) / DIGIT_BITS;
	uint64 upper = word >> (DIGIT_BITS - shift);
	int64 *digits;

	if (word == 0)
		return;
	if (unlikely(++sum->additions == MAX_ADDITIONS))
		*sum = normalize(*sum);
	if (unlikely(place < sum->low || place + 3 > sum->low + sum->length))
		widen(sum, place, place + 3);
	digits = sum->digits + (place - sum->low);
	digits[0] += sign * (int64) ((word << shift) & DIGIT_MASK);
	digits[1] += sign * (int64) (upper & DIGIT_MASK);
	digits[2] += sign * (int64) (upper >> DIGIT_BITS);
}

void
bigfloat_add_double(BigFloat *sum, double value)
{
	Parts parts = take_apart(value);

	add_word(sum, parts.mantissa, parts.exponent, parts.sign);
}

void
bigfloat_add_product(BigFloat *sum, double x, double y)
{
	Parts a = take_apart(x);
	Parts b = take_apart(y);
	uint64 a_low = a.mantissa & DIGIT_MASK;
	uint64 b_low = b.mantissa & DIGIT_MASK;
	uint64 a_high = a.mantissa >> DIGIT_BITS;
	uint64 b_high = b.mantissa >> DIGIT_BITS;
	int exponent = a.exponent + b.exponent;
	int sign = a.sign * b.sign;

	add_word(sum, a_low * b_low, exponent, sign);
	add_word(sum, a_low * b_high + a_high * b_low, exponent + DIGIT_BITS, sign);
	add_word(sum, a_high * b_high, exponent + 2 * DIGIT_BITS, sign);
}

static inline uint64
magnitude(int64 digit)
{
	return (uint64) (digit < 0 ? -digit : digit);
}

static inline int
sign_of(int64 digit)
{
	return digit < 0 ? -1 : 1;
}

void
bigfloat_add(BigFloat *sum, BigFloat value, int sign)
{
	for (int i = 0; i < value.length; i++)
		add_word(sum, magnitude(value.digits[i]), (value.low + i) * DIGIT_BITS,
				 sign * sign_of(value.digits[i]));
}

BigFloat
bigfloat_from_integer(int64 value)
{
	BigFloat result = {0};

	add_word(&result, magnitude(value), 0, sign_of(value));
	return result;
}

BigFloat
bigfloat_multiply(BigFloat a, BigFloat b)
{
	BigFloat product = {0};

	a = normalize(a);
	b = normalize(b);
	widen(&product, a.low + b.low, a.low + b.low + a.length + b.length + 1);
	for (int i = 0; i < a.length; i++)
		for (int j = 0; j < b.length; j++)
			add_word(&product, magnitude(a.digits[i]) * magnitude(b.digits[j]),
					 (a.low + i + b.low + j) * DIGIT_BITS,
					 sign_of(a.digits[i]) * sign_of(b.digits[j]));
	return product;
}

int
bigfloat_sign(BigFloat value)
{
	value = normalize(value);
	return value.length == 0 ? 0 : sign_of(value.digits[0]);
}

/*
 * Round a number to 53 bits, as the result times 2^*exponent.  That is done from its
 * first 64 bits, of which the last is set if any beyond them is.
 */
static double
leading_bits(BigFloat value, int *exponent)
{
	uint64 top[3] = {0};
	uint64 bits;
	int gap;

	value = normalize(value);
	*exponent = 0;
	if (value.length == 0)
		return 0;
	for (int i = 0; i < Min(value.length, 3); i++)
		top[i] = magnitude(value.digits[value.length - 1 - i]);
	gap = DIGIT_BITS - 1 - pg_leftmost_one_pos64(top[0]);
	bits = (top[0] << DIGIT_BITS | top[1]) << gap | top[2] >> (DIGIT_BITS - gap);
	if (value.length > 3 || ((top[2] << gap) & DIGIT_MASK) != 0)
		bits |= 1;
	*exponent = (value.low + value.length - 2) * DIGIT_BITS - gap;
	return sign_of(value.digits[0]) * (double) bits;
}

double
bigfloat_round(BigFloat value)
{
	int exponent;
	double leading = leading_bits(value, &exponent);

	return ldexp(leading, exponent);
}

static Approximation
approximate(BigFloat value)
{
	BigFloat rest = normalize(value);
	Approximation result;
	Parts high;
	int exponent;

	result.high = leading_bits(value, &result.exponent);
	high = take_apart(result.high);
	add_word(&rest, high.mantissa, high.exponent + result.exponent, -high.sign);
	result.low = leading_bits(rest, &exponent);
	result.low = ldexp(result.low, exponent - result.exponent);
	return result;
}

double
bigfloat_divide(BigFloat dividend, BigFloat divisor)
{
	Approximation a = approximate(dividend);
	Approximation b = approximate(divisor);
	double quotient = a.high / b.high;

	/* Each fma() rounds once on every machine, so a standby gets the same result. */
	double remainder = fma(-quotient, b.low, fma(-quotient, b.high, a.high) + a.low);

	return a.high == 0 ? 0 :
						 ldexp(quotient + remainder / b.high, a.exponent - b.exponent);
}

/* The lowest place, the length with the number's sign, and the digits. */
void
bigfloat_write(StringInfo buffer, BigFloat value)
{
	value = normalize(value);
	pq_sendint16(buffer, (uint16) value.low);
	pq_sendint16(buffer, (uint16) (bigfloat_sign(value) * value.length));
	for (int i = 0; i < value.length; i++)
		pq_sendint32(buffer, (uint32) magnitude(value.digits[i]));
}

BigFloat
bigfloat_read(StringInfo buffer)
{
	int low = (int16) pq_getmsgint(buffer, 2);
	int length = (int16) pq_getmsgint(buffer, 2);
	BigFloat result = {0};

	if (low < -MAX_STORED_PLACE || low + abs(length) > MAX_STORED_PLACE)
		ereport(ERROR, (errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
						errmsg("invalid exact sum of floating-point values")));
	if (length != 0)
		widen(&result, low, low + abs(length));
	for (int i = 0; i < result.length; i++)
		result.digits[i] = sign_of(length) * (int64) pq_getmsgint(buffer, 4);
	return result;
}
