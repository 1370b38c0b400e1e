/*
 * ledger.c
 *		Signed counts of rows, by image, that can be read while they are added to.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "rows/ledger.h"

struct Ledger
{
	MemoryContext context; /* of the rows */
	HashedRows *rows;	   /* NULL until the first */
	List *entries;		   /* each HashedRow */
	int64 nonzero;
	Key *image;
	TupleTableSlot *sought;
	TupleTableSlot *stored;
};

typedef struct Sum
{
	Ledger *ledger;
	int sign;
} Sum;

Ledger *
ledger_create(TupleDesc desc)
{
	Ledger *ledger = palloc0(sizeof(Ledger));

	ledger->context = AllocSetContextCreate(CurrentMemoryContext, "protonbase ledger",
											ALLOCSET_DEFAULT_SIZES);
	ledger->image = key_whole_row(desc);
	ledger->sought = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	ledger->stored = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	return ledger;
}

void
ledger_clear(Ledger *ledger)
{
	MemoryContextReset(ledger->context);
	ledger->rows = NULL;
	ledger->entries = NIL;
	ledger->nonzero = 0;
}

int64
ledger_bytes(const Ledger *ledger)
{
	return (int64) MemoryContextMemAllocated(ledger->context, false);
}

int64
ledger_length(const Ledger *ledger)
{
	return list_length(ledger->entries);
}

bool
ledger_is_empty(const Ledger *ledger)
{
	return ledger->nonzero == 0;
}

/* The row's entry, or NULL.  Leaves the row in ledger->sought. */
static HashedRow *
find_entry(Ledger *ledger, TupleTableSlot *row, const List *attnos, uint32 *hash)
{
	TupleTableSlot *sought = ExecClearTuple(ledger->sought);
	HashedRow *entry;

	for (int i = 0; i < sought->tts_tupleDescriptor->natts; i++)
		row_set_value(sought, i + 1,
					  row_value(row, attnos ? list_nth_int(attnos, i) : i + 1));
	*hash = key_hash(ledger->image, ExecStoreVirtualTuple(sought));
	entry = ledger->rows ? hashed_find(ledger->rows, *hash) : NULL;
	while (entry != NULL &&
		   !key_match(ledger->image, sought, ledger->image,
					  ExecStoreMinimalTuple(entry->row, ledger->stored, false)))
		entry = entry->next;
	return entry;
}

void
ledger_add(Ledger *ledger, TupleTableSlot *row, const List *attnos, int64 count)
{
	uint32 hash;
	HashedRow *entry = find_entry(ledger, row, attnos, &hash);

	if (entry == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(ledger->context);

		if (ledger->rows == NULL)
			ledger->rows = hashed_create(8);
		entry = hashed_add(ledger->rows, hash, ledger->sought);
		ledger->entries = lappend(ledger->entries, entry);
		MemoryContextSwitchTo(caller);
	}
	ledger->nonzero += (entry->weight + count != 0) - (entry->weight != 0);
	entry->weight += count;
}

int64
ledger_count(Ledger *ledger, TupleTableSlot *row, const List *attnos)
{
	uint32 hash;
	HashedRow *entry = find_entry(ledger, row, attnos, &hash);

	return entry ? entry->weight : 0;
}

bool
ledger_cancels(Ledger *ledger, Ledger *other)
{
	ListCell *cell;

	if (ledger->nonzero != other->nonzero)
		return false;
	foreach(cell, ledger->entries)
	{
		HashedRow *entry = lfirst(cell);
		TupleTableSlot *row = ExecStoreMinimalTuple(entry->row, ledger->stored, false);

		if (ledger_count(other, row, NIL) != -entry->weight)
			return false;
	}
	return true;
}

void
ledger_visit(Ledger *ledger, LedgerVisitor visit, void *arg)
{
	ListCell *cell;

	foreach(cell, ledger->entries)
	{
		HashedRow *entry = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (entry->weight != 0)
			visit(ExecStoreMinimalTuple(entry->row, ledger->stored, false), entry->weight,
				  arg);
	}
}

static void
add_to_sum(TupleTableSlot *row, int64 count, void *sum)
{
	ledger_add(((Sum *) sum)->ledger, row, NIL, count * ((Sum *) sum)->sign);
}

void
ledger_add_all(Ledger *ledger, Ledger *other, int sign)
{
	ledger_visit(other, add_to_sum, &(Sum){ledger, sign});
}

void
ledger_add_delta(Ledger *ledger, const Delta *delta, int sign)
{
	foreach_row(scan, delta->inserted)
		ledger_add(ledger, scan.row, NIL, sign);
	foreach_row(scan, delta->deleted)
		ledger_add(ledger, scan.row, NIL, -sign);
}

static void
add_to_delta(TupleTableSlot *row, int64 count, void *delta)
{
	for (; count > 0; count--)
		bag_add(((Delta *) delta)->inserted, row);
	for (; count < 0; count++)
		bag_add(((Delta *) delta)->deleted, row);
}

void
ledger_to_delta(Ledger *ledger, Delta *delta)
{
	ledger_visit(ledger, add_to_delta, delta);
}
