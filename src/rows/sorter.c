/*
 * sorter.c
 *		Sorting rows of any type by two numbers that the caller attaches.
 *
 * With a hash as the first number, like rows come out together, in bounded
 * memory and with no need for their types to be sortable.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"

#include "rows/rows.h"

#define PREFIX 2 /* bucket and tag stand before the row's own columns */

struct Sorter
{
	Tuplesortstate *sort;
	bool sorted;
	TupleTableSlot *input;
	TupleTableSlot *output;
	TupleTableSlot *row;

	/* If rows that differ in this order get buckets of their own: the current bucket */
	const Order *parting;
	TupleTableSlot *first;
	int64 given;
	int64 renumbered;
};

Sorter *
sorter_begin(TupleDesc desc)
{
	return sorter_begin_ordered(desc, NULL);
}

Sorter *
sorter_begin_ordered(TupleDesc desc, const Order *order)
{
	Sorter *sorter = palloc0(sizeof(Sorter));
	TupleDesc wide = CreateTemplateTupleDesc(PREFIX + desc->natts);
	AttrNumber columns[PREFIX + MAX_ORDER_COLUMNS] = {1};
	Oid operators[PREFIX + MAX_ORDER_COLUMNS] = {Int8LessOperator};
	Oid collations[PREFIX + MAX_ORDER_COLUMNS] = {InvalidOid};
	bool nulls_first[PREFIX + MAX_ORDER_COLUMNS] = {false};
	int count = 1;

	for (; order != NULL && count <= order->ncolumns; count++)
	{
		const OrderColumn *column = &order->columns[count - 1];

		columns[count] = (AttrNumber) (PREFIX + column->attno);
		operators[count] = column->sortop;
		collations[count] = column->collation;
		nulls_first[count] = column->nulls_first;
	}
	columns[count] = 2;
	operators[count++] = Int8LessOperator;

	for (AttrNumber i = 1; i <= PREFIX; i++)
		TupleDescInitBuiltinEntry(wide, i, "", INT8OID, -1, 0);
	for (int i = 1; i <= desc->natts; i++)
		TupleDescCopyEntry(wide, (AttrNumber) (PREFIX + i), desc, (AttrNumber) i);

	sorter->sort = tuplesort_begin_heap(wide, count, columns, operators, collations,
										nulls_first, work_mem, NULL, TUPLESORT_NONE);
	sorter->input = MakeSingleTupleTableSlot(wide, &TTSOpsVirtual);
	sorter->output = MakeSingleTupleTableSlot(wide, &TTSOpsMinimalTuple);
	sorter->row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	return sorter;
}

Sorter *
sorter_begin_keyed(TupleDesc desc, const Key *key)
{
	List *unhashed = key_unhashed_attnos(key);
	Order *order = unhashed != NIL ? order_create(desc, unhashed, NIL) : NULL;
	Sorter *sorter = sorter_begin_ordered(desc, order);

	sorter->parting = order;
	if (order != NULL)
		sorter->first = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	return sorter;
}

void
sorter_put(Sorter *sorter, int64 bucket, int64 tag, TupleTableSlot *row)
{
	TupleTableSlot *input = ExecClearTuple(sorter->input);
	int natts = sorter->row->tts_tupleDescriptor->natts;

	slot_getallattrs(row);
	input->tts_values[0] = Int64GetDatum(bucket);
	input->tts_values[1] = Int64GetDatum(tag);
	input->tts_isnull[0] = input->tts_isnull[1] = false;
	memcpy(input->tts_values + PREFIX, row->tts_values, natts * sizeof(Datum));
	memcpy(input->tts_isnull + PREFIX, row->tts_isnull, natts * sizeof(bool));
	tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(input));
}

static int64
renumber(Sorter *sorter, int64 bucket, TupleTableSlot *row)
{
	if (TTS_EMPTY(sorter->first) || bucket != sorter->given ||
		order_compare(sorter->parting, 0, sorter->first, row) != 0)
	{
		ExecCopySlot(sorter->first, row);
		sorter->given = bucket;
		sorter->renumbered++;
	}
	return sorter->renumbered;
}

/* The next row, valid until the next call; NULL at the end. */
TupleTableSlot *
sorter_next(Sorter *sorter, int64 *bucket, int64 *tag)
{
	TupleTableSlot *output = sorter->output;
	TupleTableSlot *row = ExecClearTuple(sorter->row);
	int natts = row->tts_tupleDescriptor->natts;

	CHECK_FOR_INTERRUPTS();
	if (!sorter->sorted)
		tuplesort_performsort(sorter->sort);
	sorter->sorted = true;
	if (!tuplesort_gettupleslot(sorter->sort, true, false, output, NULL))
		return NULL;

	slot_getallattrs(output);
	*bucket = DatumGetInt64(output->tts_values[0]);
	*tag = DatumGetInt64(output->tts_values[1]);
	memcpy(row->tts_values, output->tts_values + PREFIX, natts * sizeof(Datum));
	memcpy(row->tts_isnull, output->tts_isnull + PREFIX, natts * sizeof(bool));
	ExecStoreVirtualTuple(row);
	if (sorter->parting != NULL)
		*bucket = renumber(sorter, *bucket, row);
	return row;
}

void
sorter_end(Sorter *sorter)
{
	ExecDropSingleTupleTableSlot(sorter->input);
	ExecDropSingleTupleTableSlot(sorter->output);
	ExecDropSingleTupleTableSlot(sorter->row);
	if (sorter->first != NULL)
		ExecDropSingleTupleTableSlot(sorter->first);
	tuplesort_end(sorter->sort);
	pfree(sorter);
}
