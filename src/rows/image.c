/*
 * image.c
 *		The images of values that are, or contain, composites.
 *
 * The server's routines look through compression at the top level of a value only.  A
 * field of a composite may be compressed in one copy and plain in another, so those are
 * taken apart here.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "rows/image.h"
#include "rows/scratch.h"

/* A composite or an array, taken apart. */
typedef struct Parts
{
	int count;
	Datum *values;
	bool *nulls;
	ImageType *types; /* one for each field, or one for all elements */
	ArrayType *array; /* the whole, detoasted: one of these two */
	HeapTupleHeader row;
} Parts;

MemoryContext rows_scratch = NULL;

static bool
type_has_rows(Oid type)
{
	Oid element = get_base_element_type(type);

	return OidIsValid(element) ? type_has_rows(element) : type_is_rowtype(type);
}

ImageType
image_type(Oid type)
{
	TypeCacheEntry *entry = lookup_type_cache(type, 0);
	bool is_narrow =
		entry->typlen > 0 && entry->typbyval && entry->typlen < (int) sizeof(Datum);
	bool is_scalar = entry->typlen != -1 ||
					 (entry->typtype == TYPTYPE_BASE && !OidIsValid(entry->typelem));

	return (ImageType){.oid = type,
					   .length = entry->typlen,
					   .by_value = entry->typbyval,
					   .has_rows = !is_scalar && type_has_rows(type),
					   .mask =
						   is_narrow ? ((Datum) 1 << 8 * entry->typlen) - 1 : ~(Datum) 0};
}

static TupleDesc
row_desc(HeapTupleHeader header)
{
	return lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header),
								  HeapTupleHeaderGetTypMod(header));
}

static Parts
split_row(HeapTupleHeader header)
{
	TupleDesc desc = row_desc(header);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header),
						   .t_data = header};
	Parts parts = {.count = desc->natts,
				   .values = palloc(desc->natts * sizeof(Datum)),
				   .nulls = palloc(desc->natts * sizeof(bool)),
				   .types = palloc(desc->natts * sizeof(ImageType)),
				   .row = header};

	heap_deform_tuple(&tuple, desc, parts.values, parts.nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		if (TupleDescAttr(desc, i)->attisdropped)
			parts.nulls[i] = true;
		else
			parts.types[i] = image_type(TupleDescAttr(desc, i)->atttypid);
	}
	ReleaseTupleDesc(desc);
	return parts;
}

static Parts
split(Datum value, const ImageType *type)
{
	Parts parts = {0};
	TypeCacheEntry *element;

	check_stack_depth();
	if (type_is_rowtype(type->oid))
		return split_row(DatumGetHeapTupleHeader(value));

	parts.array = DatumGetArrayTypeP(value);
	parts.types = palloc(sizeof(ImageType));
	parts.types[0] = image_type(ARR_ELEMTYPE(parts.array));
	element = lookup_type_cache(ARR_ELEMTYPE(parts.array), 0);
	deconstruct_array(parts.array, element->type_id, element->typlen, element->typbyval,
					  element->typalign, &parts.values, &parts.nulls, &parts.count);
	return parts;
}

static const ImageType *
part_type(const Parts *parts, int i)
{
	return &parts->types[parts->array ? 0 : i];
}

/* The reverse of split(). */
static Datum
assemble(const Parts *parts)
{
	ArrayType *array = parts->array;
	TypeCacheEntry *element;

	if (array == NULL)
	{
		TupleDesc desc = row_desc(parts->row);
		HeapTuple tuple = heap_form_tuple(desc, parts->values, parts->nulls);

		ReleaseTupleDesc(desc);
		return PointerGetDatum(tuple->t_data);
	}
	element = lookup_type_cache(ARR_ELEMTYPE(array), 0);
	return PointerGetDatum(construct_md_array(
		parts->values, parts->nulls, ARR_NDIM(array), ARR_DIMS(array), ARR_LBOUND(array),
		element->type_id, element->typlen, element->typbyval, element->typalign));
}

Datum
image_flatten(Datum value, const ImageType *type)
{
	Parts parts;

	if (!type->has_rows)
		return PointerGetDatum(PG_DETOAST_DATUM(value));
	parts = split(value, type);
	for (int i = 0; i < parts.count; i++)
		if (!parts.nulls[i] && part_type(&parts, i)->length == -1)
			parts.values[i] = image_flatten(parts.values[i], part_type(&parts, i));
	return assemble(&parts);
}

uint32
image_hash_parts(Datum value, const ImageType *type)
{
	MemoryContext caller = enter_scratch();
	Parts parts = split(value, type);
	uint32 hash = 0;

	/* NULLs do not count, so adding a field to the type changes no hash. */
	for (int i = 0; i < parts.count; i++)
		if (!parts.nulls[i])
			hash = hash_combine(hash, image_hash(parts.values[i], part_type(&parts, i)));
	leave_scratch(caller);
	return hash;
}

static bool
same_bounds(const ArrayType *a, const ArrayType *b)
{
	/* The lower bounds follow the dimensions. */
	return ARR_NDIM(a) == ARR_NDIM(b) &&
		   memcmp(ARR_DIMS(a), ARR_DIMS(b), 2 * sizeof(int) * ARR_NDIM(a)) == 0;
}

static bool
same_part(const Parts *x, const Parts *y, int i)
{
	if (x->nulls[i] || y->nulls[i])
		return x->nulls[i] == y->nulls[i];
	return part_type(x, i)->oid == part_type(y, i)->oid &&
		   image_equal(x->values[i], y->values[i], part_type(x, i));
}

bool
image_equal_parts(Datum a, Datum b, const ImageType *type)
{
	MemoryContext caller = enter_scratch();
	Parts x = split(a, type);
	Parts y = split(b, type);
	bool same = x.count == y.count && (x.array == NULL || same_bounds(x.array, y.array));

	for (int i = 0; same && i < x.count; i++)
		same = same_part(&x, &y, i);
	leave_scratch(caller);
	return same;
}
