/*
 * podium.c
 *		One group's first rows, in memory and in order, while a change is applied to them.
 *
 * A stored row that leaves keeps its place, vacant, until the podium is written.  So a
 * peer that is the same row after an update can inherit it, and ties stay as they were.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "delta/operators/podium.h"

static TupleTableSlot *
copy_row(const PodiumRules *rules, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(rules->context);
	TupleTableSlot *copy = MakeSingleTupleTableSlot(rules->desc, &TTSOpsVirtual);

	ExecCopySlot(copy, row);
	copy->tts_tid = row->tts_tid;
	MemoryContextSwitchTo(caller);
	return copy;
}

Podium *
podium_create(const PodiumRules *rules, TupleTableSlot *member, int limit)
{
	Podium *podium = MemoryContextAlloc(rules->context, sizeof(Podium));

	*podium = (Podium){rules, copy_row(rules, member), limit, .allocated = 4};
	podium->places =
		MemoryContextAlloc(rules->context, podium->allocated * sizeof(Place));
	return podium;
}

static int
compare(const Podium *podium, TupleTableSlot *a, TupleTableSlot *b)
{
	return order_compare(podium->rules->order, podium->rules->order->ncolumns, a, b);
}

static int
compare_with_place(const Podium *podium, TupleTableSlot *row, int position)
{
	const Place *place = &podium->places[position];

	return compare(podium, row, place->row != NULL ? place->row : place->stored);
}

/* The first position after the row's peers. */
static int
end_of_peers(const Podium *podium, TupleTableSlot *row)
{
	int low = 0;
	int high = podium->nplaces - 1;

	/* Most rows of a large group are beyond the last. */
	if (high < 0 || compare_with_place(podium, row, high) >= 0)
		return podium->nplaces;
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (compare_with_place(podium, row, middle) >= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool
is_peer_at(const Podium *podium, TupleTableSlot *row, int position)
{
	return position >= 0 && compare_with_place(podium, row, position) == 0;
}

static void
insert_place(Podium *podium, int position, Place place)
{
	if (podium->nplaces == podium->allocated)
	{
		podium->allocated *= 2;
		podium->places = repalloc(podium->places, podium->allocated * sizeof(Place));
	}
	memmove(podium->places + position + 1, podium->places + position,
			(podium->nplaces++ - position) * sizeof(Place));
	podium->places[position] = place;
	podium->taken += place.row != NULL;
}

/* Spare rows have none, and come after all that have one. */
static int64
number_of(TupleTableSlot *stored)
{
	NullableDatum number = row_value(stored, stored->tts_tupleDescriptor->natts);

	return number.isnull ? PG_INT64_MAX : DatumGetInt64(number.value);
}

void
podium_load(Podium *podium, TupleTableSlot *stored, bool is_vacant)
{
	TupleTableSlot *copy = copy_row(podium->rules, stored);
	int position = end_of_peers(podium, copy);

	while (position > 0 &&
		   number_of(podium->places[position - 1].stored) > number_of(copy) &&
		   is_peer_at(podium, copy, position - 1))
		position--;
	insert_place(podium, position, (Place){copy, is_vacant ? NULL : copy});
}

/* Make a place vacant, or remove it if it is new. */
static void
vacate(Podium *podium, int position)
{
	Place *place = &podium->places[position];

	if (place->row != place->stored)
		ExecDropSingleTupleTableSlot(place->row);
	place->row = NULL;
	podium->taken--;
	if (place->stored == NULL)
		memmove(place, place + 1, (--podium->nplaces - position) * sizeof(Place));
}

void
podium_remove(Podium *podium, TupleTableSlot *row)
{
	const Key *image = podium->rules->image;

	for (int i = end_of_peers(podium, row) - 1; is_peer_at(podium, row, i); i--)
		if (podium->places[i].row != NULL &&
			key_match(image, podium->places[i].row, image, row))
		{
			vacate(podium, i);
			return;
		}
	if (podium->bound == NULL || compare(podium, row, podium->bound) < 0)
		report_missing_row(NULL);
}

/* The first vacant place that a row inherits, among its peers before "end"; or NULL. */
static Place *
inherited_place(const Podium *podium, TupleTableSlot *row, int end)
{
	const Key *identity = podium->rules->identity;
	Place *found = NULL;

	if (podium->taken == podium->nplaces)
		return NULL;
	for (int i = end - 1; is_peer_at(podium, row, i); i--)
		if (podium->places[i].row == NULL &&
			key_match(identity, podium->places[i].stored, identity, row))
			found = &podium->places[i];
	return found;
}

/* The position of the last row; -1 if there is none. */
static int
last_taken(const Podium *podium)
{
	int position = podium->nplaces - 1;

	while (position >= 0 && podium->places[position].row == NULL)
		position--;
	return position;
}

void
podium_add(Podium *podium, TupleTableSlot *row)
{
	Place *place;
	int end;

	if (podium->bound != NULL && compare(podium, row, podium->bound) > 0)
		return;
	end = end_of_peers(podium, row);
	place = inherited_place(podium, row, end);
	if (place != NULL)
	{
		place->row = copy_row(podium->rules, row);
		podium->taken++;
	}
	else if (podium->taken < podium->limit || end <= last_taken(podium))
		insert_place(podium, end, (Place){NULL, copy_row(podium->rules, row)});
	if (podium->taken > podium->limit)
		vacate(podium, last_taken(podium));
}

/* Give the row at a place its number.  Returns whether it now differs from the stored. */
static bool
renumber(const PodiumRules *rules, Place *place, int number)
{
	bool is_spare = number > rules->wanted;

	if (place->stored != NULL &&
		number_of(place->stored) == (is_spare ? PG_INT64_MAX : number) &&
		(place->row == place->stored ||
		 key_match(rules->image, place->row, rules->image, place->stored)))
	{
		place->row = place->stored;
		return false;
	}
	if (place->stored != NULL && place->row == place->stored)
		place->row = copy_row(rules, place->stored);
	row_set_value(place->row, rules->desc->natts,
				  (NullableDatum){Int64GetDatum(number), is_spare});
	return true;
}

void
podium_write(Podium *podium, Target *state)
{
	int number = 0;

	for (Place *place = podium->places; place < podium->places + podium->nplaces; place++)
	{
		if (place->row == NULL)
			target_delete(state, place->stored);
		else if (!renumber(podium->rules, place, ++number))
			continue;
		else if (place->stored == NULL)
			target_insert(state, place->row);
		else
			target_update(state, place->stored, place->row);
	}
}

void
podium_produce(Podium *podium, RowSink sink, void *arg)
{
	int number = 0;

	for (Place *place = podium->places; place < podium->places + podium->nplaces; place++)
		if (place->row != NULL)
		{
			renumber(podium->rules, place, ++number);
			sink(place->row, arg);
		}
}
