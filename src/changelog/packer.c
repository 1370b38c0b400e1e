/*
 * packer.c
 *		Rows of a log, formed end to end just as a pack holds them.
 *
 * Forming rows is most of what a bulk load pays for its log.  So each is formed in one
 * pass and in place, where heap_form_minimal_tuple() would take two, and an allocation.
 * The bytes are the same.
 */
#include "postgres.h"

#include "access/heaptoast.h"

#include "changelog/internal.h"
#include "changelog/packer.h"

void
packer_init(Packer *packer, TupleDesc columns)
{
	/* Two packs fill a page; alone, each has room for columns that are added later. */
	Size capacity = MaximumBytesPerTuple(2) -
					MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(columns->natts)) -
					3 * sizeof(int64);

	/* Padding may be written just past the end of a row that turns out not to fit. */
	*packer = (Packer){.columns = columns, .capacity = capacity, .allocated = BLCKSZ / 2};
	Assert(capacity + MAXIMUM_ALIGNOF <= packer->allocated);
	packer->rows = palloc(packer->allocated);
}

/* Pad with zeros, by which a reader tells padding from a short header. */
static inline char *
align(char *data, char alignment)
{
	char *aligned = (char *) att_align_nominal(data, alignment);

	memset(data, 0, MAXIMUM_ALIGNOF);
	return aligned;
}

/* These return where the value ends, or NULL if that would be past "limit". */
static inline char *
put_bytes(char *data, const char *limit, const void *bytes, Size size)
{
	if (data > limit || size > (Size) (limit - data))
		return NULL;
	return (char *) memcpy(data, bytes, size) + size;
}

static inline char *
put_varlena(char *data, const char *limit, Form_pg_attribute column, Pointer value)
{
	char *end;

	if (VARATT_IS_EXTERNAL(value) || VARATT_IS_SHORT(value))
		return put_bytes(data, limit, value, VARSIZE_ANY(value));
	if (column->attstorage == TYPSTORAGE_PLAIN || !VARATT_CAN_MAKE_SHORT(value))
		return put_bytes(align(data, column->attalign), limit, value, VARSIZE(value));

	end = put_bytes(data + VARHDRSZ_SHORT, limit, VARDATA(value),
					VARSIZE(value) - VARHDRSZ);
	SET_VARSIZE_SHORT(data, VARATT_CONVERTED_SHORT_SIZE(value));
	return end;
}

static inline char *
put_value(char *data, const char *limit, Form_pg_attribute column, Datum value)
{
	if (column->attlen == -1)
		return put_varlena(data, limit, column, DatumGetPointer(value));

	/* No table has a column of C strings. */
	Assert(column->attlen > 0);
	data = align(data, column->attalign);
	if (!column->attbyval)
		return put_bytes(data, limit, DatumGetPointer(value), column->attlen);
	if (data + column->attlen > limit)
		return NULL;
	store_att_byval(data, value, column->attlen);
	return data + column->attlen;
}

bool
packer_add(Packer *packer, const Datum *values, const bool *isnull, bool has_references)
{
	int natts = packer->columns->natts;
	int header = MAXALIGN(SizeofMinimalTupleHeader + BITMAPLEN(natts));
	uint16 flags = HEAP_HASNULL;
	MinimalTuple row;
	char *data;

	if (packer->used + BLCKSZ / 2 > packer->allocated)
		packer->rows = repalloc(packer->rows, packer->allocated *= 2);
	row = memset(packer->rows + packer->used, 0, header);
	data = (char *) row + header;

	for (int i = LOG_SIGN - 1; i < natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(packer->columns, i);

		if (isnull[i])
			continue;
		if (column->attlen == -1)
			flags |= VARATT_IS_EXTERNAL(DatumGetPointer(values[i])) ?
						 HEAP_HASVARWIDTH | HEAP_HASEXTERNAL :
						 HEAP_HASVARWIDTH;
		row->t_bits[i / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
		data = put_value(data, (char *) row + packer->capacity, column, values[i]);
		if (data == NULL)
			return false;
	}
	if ((flags & HEAP_HASEXTERNAL) && !has_references)
		return false;

	row->t_len = data - (char *) row;
	row->t_infomask = flags;
	row->t_infomask2 = natts;
	row->t_hoff = header + MINIMAL_TUPLE_OFFSET;
	memset(data, 0, MAXIMUM_ALIGNOF);
	packer->used += MAXALIGN(row->t_len);
	packer->nrows++;
	return true;
}

static inline Size
row_end(const Packer *packer, Size offset)
{
	return offset + MAXALIGN(((MinimalTuple) (packer->rows + offset))->t_len);
}

Size
packer_row(const Packer *packer, Size offset, HeapTuple row)
{
	MinimalTuple packed = (MinimalTuple) (packer->rows + offset);

	row->t_len = packed->t_len + MINIMAL_TUPLE_OFFSET;
	row->t_data = (HeapTupleHeader) ((char *) packed - MINIMAL_TUPLE_OFFSET);
	return row_end(packer, offset);
}

Size
packer_run(const Packer *packer, Size start)
{
	Size end = start;

	while (end < packer->used && row_end(packer, end) - start <= packer->capacity)
		end = row_end(packer, end);
	return end;
}

Datum
packer_pack(const Packer *packer, Size start, Size end)
{
	bytea *pack = palloc(VARHDRSZ + end - start);

	SET_VARSIZE(pack, VARHDRSZ + end - start);
	memcpy(VARDATA(pack), packer->rows + start, end - start);
	return PointerGetDatum(pack);
}
