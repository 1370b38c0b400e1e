/*
 * shelf.c
 *		The rows of a fresh read that are not stored, arranged for the scan that returns
 * them.
 *
 * They are few, unless the query ran; then they are all of the view, and may spill to
 * disk. On the inner side of a nested loop the scan starts again for each outer row, and
 * must not read them all each time.  So they are sorted by a hash of the columns that are
 * looked up, and as many bookmarks as fit in a part of work_mem lead into them.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"

#include "fresh/internal.h"

/* Bytes of work_mem for each bookmark, which takes a fourth of that. */
#define MEMORY_PER_BOOKMARK 256

struct Shelf
{
	MemoryContext context;
	TupleTableSlot *row;
	Tuplesortstate *sort; /* until the first seek, if there is any order */
	Tuplestorestate *store;
	int64 count;

	bool has_lookup;
	int32 *bookmarks; /* the value in the row at read pointer n + 1 */
	int nbookmarks;
	bool is_bounded; /* the seek is for... */
	int32 sought;
};

static Tuplesortstate *
begin_sort(TupleDesc desc, bool has_lookup, const List *order)
{
	int room = 1 + list_length(order);
	AttrNumber *columns = palloc(sizeof(AttrNumber) * room);
	Oid *operators = palloc(sizeof(Oid) * room);
	Oid *collations = palloc0(sizeof(Oid) * room);
	bool *nulls_first = palloc0(sizeof(bool) * room);
	int count = has_lookup ? 1 : 0;
	ListCell *cell;

	columns[0] = (AttrNumber) desc->natts;
	operators[0] = Int4LessOperator;
	foreach(cell, order)
	{
		SortGroupClause *clause = lfirst(cell);

		columns[count] = (AttrNumber) clause->tleSortGroupRef;
		operators[count] = clause->sortop;
		collations[count] = TupleDescAttr(desc, columns[count] - 1)->attcollation;
		nulls_first[count++] = clause->nulls_first;
	}
	return tuplesort_begin_heap(desc, count, columns, operators, collations, nulls_first,
								work_mem, NULL, TUPLESORT_NONE);
}

Shelf *
shelf_create(TupleDesc desc, bool has_lookup, const List *order)
{
	Shelf *shelf = palloc0(sizeof(Shelf));

	shelf->context = CurrentMemoryContext;
	shelf->row = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	shelf->store = tuplestore_begin_heap(false, false, work_mem);
	shelf->has_lookup = has_lookup;
	if (has_lookup || order != NIL)
		shelf->sort = begin_sort(desc, has_lookup, order);
	return shelf;
}

void
shelf_put(Shelf *shelf, TupleTableSlot *row)
{
	if (shelf->sort != NULL)
		tuplesort_puttupleslot(shelf->sort, row);
	else
		tuplestore_puttupleslot(shelf->store, row);
	shelf->count++;
}

static bool
read_row(Shelf *shelf)
{
	MemoryContext caller = MemoryContextSwitchTo(shelf->context);
	bool found;

	CHECK_FOR_INTERRUPTS();
	found = tuplestore_gettupleslot(shelf->store, true, false, shelf->row);
	MemoryContextSwitchTo(caller);
	return found;
}

static int32
lookup_value(TupleTableSlot *row)
{
	bool isnull;

	return DatumGetInt32(slot_getattr(row, row->tts_tupleDescriptor->natts, &isnull));
}

static void
place_bookmarks(Shelf *shelf)
{
	int64 room = Min((int64) work_mem * 1024 / MEMORY_PER_BOOKMARK, 1 << 20);
	int64 stride = shelf->count / room + 1;

	shelf->bookmarks = palloc(sizeof(int32) * (shelf->count / stride + 1));
	for (int64 i = 0; i < shelf->count; i++)
	{
		if (i % stride == 0)
			tuplestore_copy_read_pointer(
				shelf->store, 0,
				tuplestore_alloc_read_pointer(shelf->store, EXEC_FLAG_REWIND));
		read_row(shelf);
		if (i % stride == 0)
			shelf->bookmarks[shelf->nbookmarks++] = lookup_value(shelf->row);
	}
}

static void
finish_sort(Shelf *shelf)
{
	MemoryContext caller = MemoryContextSwitchTo(shelf->context);

	tuplesort_performsort(shelf->sort);
	while (tuplesort_gettupleslot(shelf->sort, true, false, shelf->row, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		tuplestore_puttupleslot(shelf->store, shelf->row);
	}
	tuplesort_end(shelf->sort);
	shelf->sort = NULL;
	if (shelf->has_lookup)
		place_bookmarks(shelf);
	MemoryContextSwitchTo(caller);
}

void
shelf_seek(Shelf *shelf, const int32 *value)
{
	int low = 0;
	int high;

	if (shelf->sort != NULL)
		finish_sort(shelf);
	shelf->is_bounded = value != NULL;
	shelf->sought = value ? *value : 0;

	/* Count the bookmarks at lesser values.  The last of those is the place to start. */
	for (high = value ? shelf->nbookmarks : 0; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (shelf->bookmarks[middle] < shelf->sought)
			low = middle + 1;
		else
			high = middle;
	}
	if (low > 0)
		tuplestore_copy_read_pointer(shelf->store, low, 0);
	else
		tuplestore_rescan(shelf->store);
}

TupleTableSlot *
shelf_next(Shelf *shelf)
{
	while (read_row(shelf))
	{
		int32 value = shelf->is_bounded ? lookup_value(shelf->row) : shelf->sought;

		if (value >= shelf->sought)
			return value == shelf->sought ? shelf->row : NULL;
	}
	return NULL;
}

void
shelf_end(Shelf *shelf)
{
	ExecDropSingleTupleTableSlot(shelf->row);
	if (shelf->sort != NULL)
		tuplesort_end(shelf->sort);
	tuplestore_end(shelf->store);
}
