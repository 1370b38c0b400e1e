/*
 * image.c
 *		Comparing and hashing values by binary image.
 *
 * Images tell 1.0 from 1.00 and need no equality operator.  The server's
 * routines look through compression at the top level of a value only.  A field
 * of a composite may be compressed in one copy and plain in another, so those
 * are taken apart here.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "rows/rows.h"
#include "compat.h"

/* A composite or an array, taken apart. */
typedef struct Parts
{
	int count;
	Datum *values;
	bool *nulls;
	KeyColumn *columns; /* one for each field, or one for all elements */
	ArrayType *array;
} Parts;

bool
type_has_rows(Oid type)
{
	Oid element = get_base_element_type(type);

	return OidIsValid(element) ? type_has_rows(element) : type_is_rowtype(type);
}

static KeyColumn
describe(Oid type)
{
	return (KeyColumn){.type = lookup_type_cache(type, 0),
					   .has_rows = type_has_rows(type)};
}

static Parts
split_row(HeapTupleHeader header)
{
	TupleDesc desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header),
											HeapTupleHeaderGetTypMod(header));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header),
						   .t_data = header};
	Parts parts = {.count = desc->natts,
				   .values = palloc(desc->natts * sizeof(Datum)),
				   .nulls = palloc(desc->natts * sizeof(bool)),
				   .columns = palloc(desc->natts * sizeof(KeyColumn))};

	heap_deform_tuple(&tuple, desc, parts.values, parts.nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		if (TupleDescAttr(desc, i)->attisdropped)
			parts.nulls[i] = true;
		else
			parts.columns[i] = describe(TupleDescAttr(desc, i)->atttypid);
	}
	ReleaseTupleDesc(desc);
	return parts;
}

static Parts
split(Datum value, const KeyColumn *column)
{
	Parts parts = {0};
	TypeCacheEntry *element;

	check_stack_depth();
	if (type_is_rowtype(column->type->type_id))
		return split_row(DatumGetHeapTupleHeader(value));

	parts.array = DatumGetArrayTypeP(value);
	parts.columns = palloc(sizeof(KeyColumn));
	parts.columns[0] = describe(ARR_ELEMTYPE(parts.array));
	element = parts.columns[0].type;
	deconstruct_array(parts.array, element->type_id, element->typlen, element->typbyval,
					  element->typalign, &parts.values, &parts.nulls, &parts.count);
	return parts;
}

/* Only the bytes that a by-value type stores count; the rest of a Datum varies. */
static uint64
stored_bits(Datum value, int16 length)
{
	return length == sizeof(Datum) ? value : value & ((UINT64CONST(1) << 8 * length) - 1);
}

/* May leak detoasted copies.  Stored in indexes, so it must never change. */
uint32
image_hash(Datum value, const KeyColumn *column)
{
	Parts parts;
	uint32 hash = 0;

	if (column->type->typbyval)
	{
		uint64 bits = stored_bits(value, column->type->typlen);

		return murmurhash32((uint32) bits ^ murmurhash32((uint32) (bits >> 32)));
	}
	if (!column->has_rows)
		return datum_image_hash(value, false, column->type->typlen);

	/* NULLs do not count, so adding a field to the type changes no hash. */
	parts = split(value, column);
	for (int i = 0; i < parts.count; i++)
		if (!parts.nulls[i])
			hash = hash_combine(
				hash, image_hash(parts.values[i], &parts.columns[parts.array ? 0 : i]));
	return hash;
}

static bool
same_bounds(const ArrayType *a, const ArrayType *b)
{
	/* The lower bounds follow the dimensions. */
	return ARR_NDIM(a) == ARR_NDIM(b) &&
		   memcmp(ARR_DIMS(a), ARR_DIMS(b), 2 * sizeof(int) * ARR_NDIM(a)) == 0;
}

/* May leak detoasted copies. */
bool
image_equal(Datum a, Datum b, const KeyColumn *column)
{
	Parts x;
	Parts y;

	if (column->type->typbyval)
		return stored_bits(a, column->type->typlen) ==
			   stored_bits(b, column->type->typlen);
	if (!column->has_rows)
		return datum_image_eq(a, b, false, column->type->typlen);

	x = split(a, column);
	y = split(b, column);
	if (x.count != y.count || (x.array && !same_bounds(x.array, y.array)))
		return false;
	for (int i = 0; i < x.count; i++)
	{
		int part = x.array ? 0 : i;

		if (x.nulls[i] != y.nulls[i])
			return false;
		if (!x.nulls[i] && (x.columns[part].type != y.columns[part].type ||
							!image_equal(x.values[i], y.values[i], &x.columns[part])))
			return false;
	}
	return true;
}
