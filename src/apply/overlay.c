/*
 * overlay.c
 *		The target that leaves its table alone, and keeps the changes in memory.
 *
 *		rows = the table's, less those at hidden addresses, plus those added
 *
 * An added row has an address too, which no table can have: its number as the block,
 * with an offset past the end of any page.
 *
 * An overlay can lie on a settled one, which it treats as it does the table.  Its own
 * added rows are numbered after those.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "executor/tuptable.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "apply/target.h"

#define ADDED_OFFSET (MaxOffsetNumber + 1)

/* Bytes for each entry of a hash table or list, which may be half empty. */
#define ENTRY_OVERHEAD 48

typedef struct Added
{
	MinimalTuple row; /* NULL once deleted */
	int earlier;	  /* the previous row with this hash of its key, or -1 */
} Added;

/* From an address to nothing, or from a hash to the latest added row that has it. */
typedef struct Entry
{
	uint64 key;
	int latest;
	char status;
} Entry;

#define SH_PREFIX entries
#define SH_ELEMENT_TYPE Entry
#define SH_KEY_TYPE uint64
#define SH_KEY key
#define SH_HASH_KEY(table, key) murmurhash32((uint32) (key) ^ (uint32) ((key) >> 32))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct Overlay
{
	MemoryContext context;
	bool hides_table;
	entries_hash *hidden;
	entries_hash *by_key;
	List *added;
	TupleTableSlot *slot;

	Overlay *base; /* the settled one beneath, or NULL */
	bool is_settled;
	int dead; /* how many of "added" are deleted */
};

typedef struct OverlayTarget
{
	Target target;
	int flushed;		   /* so many added rows can be found */
	entries_hash *deleted; /* addresses that the next flush hides; or NULL */

	/* The current seek */
	const Key *key;
	TupleTableSlot *sought;
	bool in_table;
	int next;
} OverlayTarget;

bool
overlay_hides(const Overlay *overlay, ItemPointer address)
{
	return overlay->hides_table ||
		   entries_lookup(overlay->hidden, address_to_number(address)) != NULL ||
		   (overlay->base != NULL && overlay_hides(overlay->base, address));
}

static int
first_own(const Overlay *overlay)
{
	return overlay->base != NULL ? list_length(overlay->base->added) : 0;
}

static int
count_added(const Overlay *overlay)
{
	return first_own(overlay) + list_length(overlay->added);
}

static Added *
added_at(const Overlay *overlay, int number)
{
	return number < first_own(overlay) ?
			   list_nth(overlay->base->added, number) :
			   list_nth(overlay->added, number - first_own(overlay));
}

/* The added row with this number, or NULL if it has been deleted. */
static MinimalTuple
live_row(const Overlay *overlay, int number)
{
	ItemPointerData address;

	ItemPointerSet(&address, number, ADDED_OFFSET);
	if (number < first_own(overlay) &&
		entries_lookup(overlay->hidden, address_to_number(&address)) != NULL)
		return NULL;
	return added_at(overlay, number)->row;
}

/* The number of the latest added row whose key has this hash, or -1. */
static int
latest_with(const Overlay *overlay, uint32 hash)
{
	Entry *entry = entries_lookup(overlay->by_key, hash);

	if (entry != NULL)
		return entry->latest;
	return overlay->base != NULL ? latest_with(overlay->base, hash) : -1;
}

void
overlay_hide_table(Overlay *overlay)
{
	overlay->hides_table = true;
}

bool
overlay_hides_table(const Overlay *overlay)
{
	return overlay->hides_table;
}

TupleDesc
overlay_columns(const Overlay *overlay)
{
	return overlay->slot->tts_tupleDescriptor;
}

static Overlay *
overlay_create(TupleDesc desc, uint32 hidden)
{
	Overlay *overlay = palloc0(sizeof(Overlay));

	overlay->context = CurrentMemoryContext;
	overlay->hidden = entries_create(CurrentMemoryContext, hidden, NULL);
	overlay->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	return overlay;
}

bool
overlay_fits(const Overlay *overlay, int64 bytes)
{
	ListCell *cell;

	bytes -= (int64) overlay->hidden->members * ENTRY_OVERHEAD;
	foreach(cell, overlay->added)
	{
		MinimalTuple row = ((Added *) lfirst(cell))->row;

		if (row != NULL && (row->t_infomask & HEAP_HASEXTERNAL))
			return false;
		bytes -= row != NULL ? row->t_len + ENTRY_OVERHEAD : 0;
	}
	return bytes >= 0;
}

static void
append_copy(TupleTableSlot *row, void *overlay)
{
	Added *added = palloc(sizeof(Added));

	*added = (Added){ExecCopySlotMinimalTuple(row), -1};
	((Overlay *) overlay)->added = lappend(((Overlay *) overlay)->added, added);
}

/* An overlay that hides the same rows, and adds none. */
static Overlay *
copy_hidden(const Overlay *overlay)
{
	Overlay *copy = overlay_create(CreateTupleDescCopy(overlay_columns(overlay)),
								   overlay->hidden->members);
	entries_iterator position;
	Entry *entry;
	bool found;

	copy->hides_table = overlay->hides_table;
	copy->base = overlay->base;
	entries_start_iterate(overlay->hidden, &position);
	while ((entry = entries_iterate(overlay->hidden, &position)) != NULL)
		entries_insert(copy->hidden, entry->key, &found);
	return copy;
}

static void
visit_added(const Overlay *overlay, int first, RowSink sink, void *arg)
{
	for (int number = first; number < count_added(overlay); number++)
	{
		MinimalTuple row = live_row(overlay, number);

		if (row != NULL)
			sink(ExecStoreMinimalTuple(row, overlay->slot, false), arg);
	}
}

Overlay *
overlay_copy(const Overlay *overlay)
{
	Overlay *copy = copy_hidden(overlay);

	visit_added(overlay, first_own(overlay), append_copy, copy);
	return copy;
}

void
overlay_added(const Overlay *overlay, RowSink sink, void *arg)
{
	visit_added(overlay, 0, sink, arg);
}

bool
overlay_has_added(const Overlay *overlay)
{
	return count_added(overlay) > 0;
}

void
overlay_fetch(const Overlay *overlay, ItemPointer address, TupleTableSlot *slot)
{
	ExecStoreMinimalTuple(
		added_at(overlay, (int) ItemPointerGetBlockNumber(address))->row, slot, false);
	slot->tts_tid = *address;
}

void
overlay_flushed_rows(Target *target, TupleTableSlot *slot, RowSink sink, void *arg)
{
	for (int number = 0; number < ((OverlayTarget *) target)->flushed; number++)
	{
		ItemPointerData address;

		ItemPointerSet(&address, number, ADDED_OFFSET);
		if (live_row(target->overlay, number) == NULL)
			continue;
		overlay_fetch(target->overlay, &address, slot);
		sink(slot, arg);
	}
}

static void
overlay_seek(Target *target, const Key *key, TupleTableSlot *row)
{
	OverlayTarget *self = (OverlayTarget *) target;

	self->key = key;
	self->sought = row;
	self->in_table = true;
	self->next = key->ncolumns > 0 && self->flushed > 0 ?
					 latest_with(target->overlay, key_hash(key, row)) :
					 self->flushed - 1;
}

static TupleTableSlot *
next_added(OverlayTarget *self)
{
	while (self->next >= 0)
	{
		int number = self->next;
		Added *added = added_at(self->target.overlay, number);
		TupleTableSlot *row;

		self->next = self->key->ncolumns > 0 ? added->earlier : number - 1;
		if (number >= self->flushed || live_row(self->target.overlay, number) == NULL)
			continue;
		row = ExecStoreMinimalTuple(added->row, self->target.overlay->slot, false);
		ItemPointerSet(&row->tts_tid, number, ADDED_OFFSET);
		if (key_match(self->target.locator_key, row, self->key, self->sought))
			return row;
	}
	return NULL;
}

static TupleTableSlot *
overlay_next(Target *target)
{
	OverlayTarget *self = (OverlayTarget *) target;

	while (self->in_table)
	{
		TupleTableSlot *row = locator_next(target->locator);

		if (row != NULL && !overlay_hides(self->target.overlay, &row->tts_tid))
			return row;
		self->in_table = row != NULL;
	}
	return next_added(self);
}

/* Add a row, so that seeks can find it.  Returns the bytes that it takes. */
static int64
link_row(Overlay *overlay, const Key *key, TupleTableSlot *row)
{
	uint32 hash = key_hash(key, row);
	int earlier = latest_with(overlay, hash);
	MemoryContext caller = MemoryContextSwitchTo(overlay->context);
	Added *added;
	bool found;

	while (earlier >= 0 && live_row(overlay, earlier) == NULL)
		earlier = added_at(overlay, earlier)->earlier;
	append_copy(row, overlay);
	added = llast(overlay->added);
	added->earlier = earlier;
	entries_insert(overlay->by_key, hash, &found)->latest = count_added(overlay) - 1;
	MemoryContextSwitchTo(caller);
	return (int64) GetMemoryChunkSpace(added->row) + 2 * (int64) ENTRY_OVERHEAD;
}

/* A RowSink. */
static void
add_row(TupleTableSlot *row, void *arg)
{
	Target *target = arg;

	budget_take_memory(target->bags->budget, link_row(target->overlay, target->key, row));
}

static void
overlay_insert(Target *target, TupleTableSlot *row)
{
	add_row(row, target);
	target_note_change(target, row, 1);
}

static void
overlay_delete(Target *target, TupleTableSlot *stored)
{
	OverlayTarget *self = (OverlayTarget *) target;
	bool found;

	target_note_change(target, stored, -1);
	budget_take_memory(target->bags->budget, ENTRY_OVERHEAD);
	if (self->deleted == NULL)
		self->deleted = entries_create(target->overlay->context, 16, NULL);
	entries_insert(self->deleted, address_to_number(&stored->tts_tid), &found);
}

static void
overlay_update(Target *target, TupleTableSlot *stored, TupleTableSlot *row)
{
	overlay_delete(target, stored);
	overlay_insert(target, row);
}

static void
carry_out_deletes(Overlay *overlay, entries_hash *deleted)
{
	entries_iterator position;
	Entry *entry;
	bool found;

	/* Filling one table in the order of another would make long runs as it grows. */
	if (overlay->hidden->size <
		2 * (uint64) (overlay->hidden->members + deleted->members))
		entries_grow(overlay->hidden,
					 2 * (uint64) (overlay->hidden->members + deleted->members));
	entries_start_iterate(deleted, &position);
	while ((entry = entries_iterate(deleted, &position)) != NULL)
	{
		ItemPointerData address = address_from_number((int64) entry->key);
		int number = (int) ItemPointerGetBlockNumber(&address);

		if (ItemPointerGetOffsetNumber(&address) == ADDED_OFFSET &&
			number >= first_own(overlay))
		{
			added_at(overlay, number)->row = NULL;
			overlay->dead++;
		}
		else
			entries_insert(overlay->hidden, entry->key, &found);
	}
	entries_destroy(deleted);
}

static void
overlay_flush(Target *target)
{
	OverlayTarget *self = (OverlayTarget *) target;

	if (self->deleted != NULL)
		carry_out_deletes(target->overlay, self->deleted);
	self->deleted = NULL;
	self->flushed = count_added(self->target.overlay);
}

static const TargetKind overlay_kind = {.size = sizeof(OverlayTarget),
										.lockmode = AccessShareLock,
										.seek = overlay_seek,
										.next = overlay_next,
										.insert = overlay_insert,
										.delete = overlay_delete,
										.update = overlay_update,
										.flush = overlay_flush};

Target *
target_open_overlay(BagPool *bags, Oid relid, const Key *key, Delta *record,
					Overlay **result)
{
	OverlayTarget *self = target_allocate(&overlay_kind, bags, relid, key, record);
	Overlay *former = *result;
	bool copies = former != NULL && !former->is_settled;
	Overlay *overlay =
		copies ? copy_hidden(former) : overlay_create(self->target.desc, 16);

	if (!locator_is_usable(self->target.relation, key))
		budget_give_up("an index is missing, which the next refresh will create");
	overlay->by_key = entries_create(CurrentMemoryContext, 16, NULL);
	*result = self->target.overlay = overlay;
	if (copies)
		visit_added(former, first_own(former), add_row, &self->target);
	else
		overlay->base = former;
	self->flushed = count_added(overlay);
	return &self->target;
}

Target *
target_open_to_read(BagPool *bags, Oid relid, const Key *key, Overlay *overlay)
{
	OverlayTarget *self = target_allocate(&overlay_kind, bags, relid, key, NULL);

	self->target.overlay =
		overlay != NULL ? overlay : overlay_create(self->target.desc, 1);
	self->flushed = count_added(self->target.overlay);
	return &self->target;
}

/* Make the changes of "upper" in the overlay on which it lies. */
static void
absorb(Overlay *settled, Overlay *upper, const Key *key)
{
	ListCell *cell;

	carry_out_deletes(settled, upper->hidden);
	foreach(cell, upper->added)
	{
		MinimalTuple row = ((Added *) lfirst(cell))->row;

		if (row != NULL)
			link_row(settled, key, ExecStoreMinimalTuple(row, settled->slot, false));
	}
}

static Overlay *
settle_alone(Overlay *overlay, const Key *key, MemoryContext parent)
{
	MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
		parent, "protonbase settled overlay", ALLOCSET_DEFAULT_SIZES));
	Overlay *settled = overlay_create(CreateTupleDescCopy(overlay_columns(overlay)), 16);

	settled->by_key = entries_create(CurrentMemoryContext, 16, NULL);
	settled->is_settled = true;
	MemoryContextSwitchTo(caller);
	absorb(settled, overlay, key);
	return settled;
}

Overlay *
overlay_settle(Overlay *overlay, const Key *key, MemoryContext parent)
{
	Overlay *base = overlay->base;
	Overlay *packed;

	if (base == NULL)
		return settle_alone(overlay, key, parent);
	absorb(base, overlay, key);
	if (2 * (int64) base->dead <=
		list_length(base->added) + (int64) base->hidden->members)
		return base;
	packed = settle_alone(base, key, parent);
	MemoryContextDelete(base->context);
	return packed;
}
