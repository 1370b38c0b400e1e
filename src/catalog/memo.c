/*
 * memo.c
 *		Rows of our catalogs that this transaction has looked up by OID.
 *
 * The steps of a refresh each ask for the view's state, inputs and position.  The answer
 * stands until some transaction or subtransaction ends, or our own command counter moves.
 * A snapshot tells both, so writers need not know of the memos.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/memo.h"

#define MEMOS 64

struct Memo
{
	Oid table;
	Oid key;
	uint64 completions;
	CommandId command;
	bool is_filled;
	HeapTuple row;
};

/* In TopTransactionContext.  A key has one place, which it takes from any other. */
static Memo *memos = NULL;

static void
forget_memos(void *arg)
{
	memos = NULL;
}

static Memo *
place_of(Oid table, Oid key)
{
	static MemoryContextCallback at_end = {.func = forget_memos};

	if (memos == NULL)
	{
		memos = MemoryContextAllocZero(TopTransactionContext, MEMOS * sizeof(Memo));
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	}
	return &memos[hash_combine(murmurhash32(table), murmurhash32(key)) % MEMOS];
}

bool
memo_recall(Oid table, Oid key, Memo **memo, HeapTuple *row)
{
	Memo *place = place_of(table, key);
	Snapshot latest;

	InvalidateCatalogSnapshot();
	latest = GetCatalogSnapshot(RelationRelationId);

	/* A snapshot of logical decoding has no count. */
	if (place->is_filled && place->table == table && place->key == key &&
		place->completions == latest->snapXactCompletionCount &&
		place->completions != 0 && place->command == latest->curcid)
	{
		*row = heap_copytuple(place->row);
		return true;
	}
	if (place->row != NULL)
		heap_freetuple(place->row);
	*place = (Memo){table, key, latest->snapXactCompletionCount, latest->curcid};
	*memo = place;
	return false;
}

void
memo_fill(Memo *memo, HeapTuple row)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	memo->row = heap_copytuple(row);
	memo->is_filled = true;
	MemoryContextSwitchTo(caller);
}
