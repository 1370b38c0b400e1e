/*
 * tally.c
 *		Adding up the weights of like rows: netting, difference and DISTINCT.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "apply/apply.h"

/* Counters behind an estimate, whose error is then about 2% of what is left. */
#define SKETCH_SIZE 4096

/* A distinct row of the current bucket.  There are several only if hashes collide. */
typedef struct Entry
{
	TupleTableSlot *row;
	int64 weight;
} Entry;

struct Tally
{
	const Key *key;
	Sorter *sorter;
	bool started;
	TupleTableSlot *ahead; /* first row of the next bucket */
	int64 ahead_bucket;
	int64 ahead_weight;
	List *entries; /* reused from bucket to bucket */
	int used;
	int returned;
};

Tally *
tally_begin(TupleDesc desc, const Key *key)
{
	Tally *tally = palloc0(sizeof(Tally));

	tally->key = key;
	tally->sorter = sorter_begin(desc);
	return tally;
}

void
tally_add(Tally *tally, TupleTableSlot *row, int64 weight)
{
	sorter_put(tally->sorter, key_sort_value(tally->key, row), weight, row);
}

void
tally_add_all(Tally *tally, Bag *rows, int64 weight)
{
	foreach_row(scan, rows)
		tally_add(tally, scan.row, weight);
}

static Entry *
entry_for(Tally *tally, TupleTableSlot *row)
{
	Entry *entry;

	for (int i = 0; i < tally->used; i++)
	{
		entry = list_nth(tally->entries, i);
		if (key_match(tally->key, entry->row, tally->key, row))
			return entry;
	}
	if (tally->used == list_length(tally->entries))
	{
		entry = palloc(sizeof(Entry));
		entry->row = MakeSingleTupleTableSlot(row->tts_tupleDescriptor, &TTSOpsVirtual);
		tally->entries = lappend(tally->entries, entry);
	}
	entry = list_nth(tally->entries, tally->used++);
	ExecCopySlot(entry->row, row);
	entry->weight = 0;
	return entry;
}

static void
advance(Tally *tally)
{
	tally->ahead = sorter_next(tally->sorter, &tally->ahead_bucket, &tally->ahead_weight);
	tally->started = true;
}

/*
 * The next distinct row and its total weight, which may be zero.  Returns NULL at
 * the end, and then releases the tally.
 */
TupleTableSlot *
tally_next(Tally *tally, int64 *weight)
{
	Entry *entry;

	if (!tally->started)
		advance(tally);
	if (tally->returned == tally->used)
	{
		int64 bucket = tally->ahead_bucket;

		tally->returned = tally->used = 0;
		for (; tally->ahead != NULL && tally->ahead_bucket == bucket; advance(tally))
			entry_for(tally, tally->ahead)->weight += tally->ahead_weight;
	}
	if (tally->used == 0)
	{
		ListCell *cell;

		foreach(cell, tally->entries)
			ExecDropSingleTupleTableSlot(((Entry *) lfirst(cell))->row);
		sorter_end(tally->sorter);
		return NULL;
	}
	entry = list_nth(tally->entries, tally->returned++);
	*weight = entry->weight;
	return entry->row;
}

static Tally *
tally_difference(Bag *plus, Bag *minus)
{
	Tally *tally = tally_begin(plus->desc, key_whole_row(plus->desc));

	tally_add_all(tally, plus, 1);
	tally_add_all(tally, minus, -1);
	return tally;
}

static void
tally_into(Tally *tally, Delta *delta)
{
	TupleTableSlot *row;
	int64 weight;

	while ((row = tally_next(tally, &weight)) != NULL)
	{
		for (; weight > 0; weight--)
			bag_add(delta->inserted, row);
		for (; weight < 0; weight++)
			bag_add(delta->deleted, row);
	}
}

/* Cancel rows that are both inserted and deleted. */
void
delta_net(Delta *delta)
{
	Tally *tally;

	if (delta->inserted->count == 0 || delta->deleted->count == 0)
		return;
	tally = tally_difference(delta->inserted, delta->deleted);
	bag_clear(delta->inserted);
	bag_clear(delta->deleted);
	tally_into(tally, delta);
}

static void
sketch_rows(int64 *sketch, Bag *rows, int weight)
{
	Key *image = key_whole_row(rows->desc);

	foreach_row(scan, rows)
	{
		uint32 hash = murmurhash32(key_hash(image, scan.row));

		sketch[hash / 2 % SKETCH_SIZE] += hash % 2 ? weight : -weight;
	}
}

/*
 * About how many pairs of rows delta_net() would cancel, at a fraction of its cost.  Each
 * row adds to a counter or subtracts from it, as its hash decides.  A pair leaves no
 * trace, so the squares of the counters add up to about the number of other rows.
 */
double
delta_estimate_pairs(const Delta *delta)
{
	int64 sketch[SKETCH_SIZE] = {0};
	double left = 0;

	if (delta->inserted->count == 0 || delta->deleted->count == 0)
		return 0;
	sketch_rows(sketch, delta->inserted, 1);
	sketch_rows(sketch, delta->deleted, -1);
	for (int i = 0; i < SKETCH_SIZE; i++)
		left += (double) sketch[i] * (double) sketch[i];
	return Max((double) delta_size(delta) - left, 0) / 2;
}

/* EXCEPT ALL, by image.  May be "bag" itself, so do not change it. */
Bag *
bag_minus(Bag *bag, Bag *part)
{
	Delta *difference;

	if (bag->count == 0 || part->count == 0)
		return bag;
	difference = delta_create(bag->desc);
	tally_into(tally_difference(bag, part), difference);
	bag_clear(difference->deleted);
	return difference->inserted;
}

/* One row for each value of the key.  May be "bag" itself, so do not change it. */
Bag *
bag_distinct(Bag *bag, const Key *key)
{
	Bag *result;
	Tally *tally;
	TupleTableSlot *row;
	int64 weight;

	if (bag->count <= 1)
		return bag;
	result = bag_create(bag->desc);
	tally = tally_begin(bag->desc, key);
	tally_add_all(tally, bag, 1);
	while ((row = tally_next(tally, &weight)) != NULL)
		bag_add(result, row);
	return result;
}
