/*
 * recent.c
 *		Shortcuts to rows that our transaction keeps changing.
 *
 * The versions of a row that a transaction has replaced stay until it ends, and a search
 * passes them all.  Each refresh replaces its view's position, and often the same rows
 * of the view, so many refreshes in one transaction would take quadratic time.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "storage/bufmgr.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/recent.h"

/* About 3 MB. */
#define MAX_PLACES 65536

typedef struct PlaceKey
{
	Oid table;
	uint32 key;
} PlaceKey;

typedef struct Place
{
	PlaceKey key;
	ItemPointerData tid;
} Place;

/* In TopTransactionContext. */
static HTAB *places = NULL;

static void
forget_places(void *arg)
{
	places = NULL;
}

static void
create_places(void)
{
	static MemoryContextCallback at_end = {.func = forget_places};
	HASHCTL control = {.keysize = sizeof(PlaceKey),
					   .entrysize = sizeof(Place),
					   .hcxt = TopTransactionContext};

	places = hash_create("protonbase recent rows", 16, &control,
						 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
}

void
recent_note(Relation table, uint32 key, ItemPointer tid)
{
	PlaceKey sought = {RelationGetRelid(table), key};
	Place *place;

	if (places == NULL)
		create_places();
	place = hash_search(
		places, &sought,
		hash_get_num_entries(places) < MAX_PLACES ? HASH_ENTER : HASH_FIND, NULL);
	if (place != NULL)
		place->tid = *tid;
}

bool
recent_any(void)
{
	return places != NULL;
}

bool
recent_fetch(Relation table, uint32 key, Snapshot snapshot, TupleTableSlot *row)
{
	PlaceKey sought = {RelationGetRelid(table), key};
	Place *place = places ? hash_search(places, &sought, HASH_FIND, NULL) : NULL;

	/* The table may have been given new storage since. */
	return place != NULL &&
		   ItemPointerGetBlockNumber(&place->tid) < RelationGetNumberOfBlocks(table) &&
		   table_tuple_fetch_row_version(table, &place->tid, snapshot, row);
}
