/*
 * overlay.c
 *		The target that leaves its table alone, and keeps the changes in memory.
 *
 *		rows = the table's, less those at hidden addresses, plus those added
 *
 * An added row has an address too, which no table can have: its number as the block,
 * with an offset past the end of any page.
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
		   entries_lookup(overlay->hidden, address_to_number(address)) != NULL;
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
	entries_start_iterate(overlay->hidden, &position);
	while ((entry = entries_iterate(overlay->hidden, &position)) != NULL)
		entries_insert(copy->hidden, entry->key, &found);
	return copy;
}

Overlay *
overlay_copy(const Overlay *overlay)
{
	Overlay *copy = copy_hidden(overlay);

	overlay_added(overlay, append_copy, copy);
	return copy;
}

void
overlay_added(const Overlay *overlay, RowSink sink, void *arg)
{
	ListCell *cell;

	foreach(cell, overlay->added)
		if (((Added *) lfirst(cell))->row != NULL)
			sink(ExecStoreMinimalTuple(((Added *) lfirst(cell))->row, overlay->slot,
									   false),
				 arg);
}

static Added *
added_at(const Overlay *overlay, ItemPointer address)
{
	return list_nth(overlay->added, (int) ItemPointerGetBlockNumber(address));
}

bool
overlay_has_added(const Overlay *overlay)
{
	return overlay->added != NIL;
}

void
overlay_fetch(const Overlay *overlay, ItemPointer address, TupleTableSlot *slot)
{
	ExecStoreMinimalTuple(added_at(overlay, address)->row, slot, false);
	slot->tts_tid = *address;
}

void
overlay_flushed_rows(Target *target, TupleTableSlot *slot, RowSink sink, void *arg)
{
	for (int number = 0; number < ((OverlayTarget *) target)->flushed; number++)
	{
		ItemPointerData address;

		ItemPointerSet(&address, number, ADDED_OFFSET);
		if (added_at(target->overlay, &address)->row == NULL)
			continue;
		overlay_fetch(target->overlay, &address, slot);
		sink(slot, arg);
	}
}

static void
overlay_seek(Target *target, const Key *key, TupleTableSlot *row)
{
	OverlayTarget *self = (OverlayTarget *) target;
	Entry *entry = key->ncolumns > 0 && self->flushed > 0 ?
					   entries_lookup(self->target.overlay->by_key, key_hash(key, row)) :
					   NULL;

	self->key = key;
	self->sought = row;
	self->in_table = true;
	self->next = entry != NULL		? entry->latest :
				 key->ncolumns == 0 ? self->flushed - 1 :
									  -1;
}

static TupleTableSlot *
next_added(OverlayTarget *self)
{
	while (self->next >= 0)
	{
		int number = self->next;
		Added *added = list_nth(self->target.overlay->added, number);
		TupleTableSlot *row;

		self->next = self->key->ncolumns > 0 ? added->earlier : number - 1;
		if (number >= self->flushed || added->row == NULL)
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

/* A RowSink that adds a row, so that seeks can find it. */
static void
add_row(TupleTableSlot *row, void *arg)
{
	Target *target = arg;
	Overlay *overlay = target->overlay;
	bool found;
	Entry *entry = entries_insert(overlay->by_key, key_hash(target->key, row), &found);
	MemoryContext caller = MemoryContextSwitchTo(overlay->context);
	Added *added;

	append_copy(row, overlay);
	added = llast(overlay->added);
	added->earlier = found ? entry->latest : -1;
	entry->latest = list_length(overlay->added) - 1;
	MemoryContextSwitchTo(caller);
	budget_take_memory(target->bags->budget, (int64) GetMemoryChunkSpace(added->row) +
												 2 * (int64) ENTRY_OVERHEAD);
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

		if (ItemPointerGetOffsetNumber(&address) == ADDED_OFFSET)
			added_at(overlay, &address)->row = NULL;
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
	self->flushed = list_length(self->target.overlay->added);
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
	const Overlay *former = *result;
	Overlay *overlay =
		former ? copy_hidden(former) : overlay_create(self->target.desc, 16);

	if (!locator_is_usable(self->target.relation, key))
		budget_give_up("an index is missing, which the next refresh will create");
	overlay->by_key = entries_create(CurrentMemoryContext, 16, NULL);
	*result = self->target.overlay = overlay;
	if (former != NULL)
		overlay_added(former, add_row, &self->target);
	self->flushed = list_length(overlay->added);
	return &self->target;
}

Target *
target_open_to_read(BagPool *bags, Oid relid, const Key *key, Overlay *overlay)
{
	OverlayTarget *self = target_allocate(&overlay_kind, bags, relid, key, NULL);

	self->target.overlay =
		overlay != NULL ? overlay : overlay_create(self->target.desc, 1);
	self->flushed = list_length(self->target.overlay->added);
	return &self->target;
}
