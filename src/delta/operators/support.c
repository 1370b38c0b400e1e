/*
 * support.c
 *		Which rows are in the result of a recursive UNION, as derivations come and go.
 *
 * A mere count of derivations would let the rows of a cycle keep each other alive.  So
 * each stored row has a census of its derivations by level, and is in the result while
 *
 *		it has a derivation at its own level or a lower one
 *
 * for that comes from a row of a lower level, and so in the end from the start.  A row
 * that loses the last of them leaves when its level is settled, and takes its own
 * derivations along.  If others remain, it returns at the first level that still has one
 * by then.  An earlier derivation never lowers a level, so a shortcut costs nothing.
 *
 * New rows leave gaps between their levels, and rows that return do not.  So a detour of
 * a few steps soon arrives in time for the rows beyond it, and those stay as they are.
 *
 * A row that is not in the result has a NULL level.  It stays so beyond a refresh only if
 * an equal row is in the result: 1.00 waits there in case 1.0 should go.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "lib/pairingheap.h"
#include "utils/array.h"
#include "utils/memutils.h"

#include "delta/operators/accumulator.h"
#include "delta/operators/levels.h"

/*
 * A row to look at again when a level is settled.  These stay in memory, as all rows do
 * in the server's own recursive UNION.
 */
typedef struct Recheck
{
	pairingheap_node node;
	int64 level;
	MinimalTuple row; /* of the table */
} Recheck;

struct Support
{
	const Levels *levels;
	Target *state;
	MemoryContext context;
	MemoryContext scratch; /* for the row in hand */
	pairingheap *rechecks;
	Bag *newcomers; /* stored, but their level has yet to be settled */
	int64 newcomers_level;
	Key *image;				/* of the columns before the level */
	List *derivation;		/* the numbers of those columns and the level's */
	TupleTableSlot *stored; /* a copy of the row in hand, as the table has it */
	TupleTableSlot *row;	/* and as it is to be */
	TupleTableSlot *waiting;
};

static int
compare_rechecks(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	int64 first = pairingheap_const_container(Recheck, node, a)->level;
	int64 second = pairingheap_const_container(Recheck, node, b)->level;

	return (first < second) - (first > second);
}

Support *
support_begin(BagPool *bags, const Levels *levels, Target *state)
{
	TupleDesc desc = levels->stage.desc;
	Support *support = palloc(sizeof(Support));

	*support =
		(Support){.levels = levels,
				  .state = state,
				  .context = CurrentMemoryContext,
				  .scratch = AllocSetContextCreate(
					  CurrentMemoryContext, "protonbase support", ALLOCSET_SMALL_SIZES),
				  .rechecks = pairingheap_allocate(compare_rechecks, NULL),
				  .newcomers = bag_create(bags, levels->self->desc),
				  .image = key_create(desc, attno_range(1, levels->width), true),
				  .derivation = attno_range(1, LEVEL_COLUMN(levels)),
				  .stored = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple),
				  .row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual),
				  .waiting = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple)};
	return support;
}

static int64
next_recheck(const Support *support)
{
	pairingheap *rechecks = support->rechecks;

	return pairingheap_is_empty(rechecks) ?
			   NO_LEVEL :
			   pairingheap_container(Recheck, node, pairingheap_first(rechecks))->level;
}

int64
support_next_level(const Support *support)
{
	int64 recheck = next_recheck(support);

	return support->newcomers->count > 0 ? Min(recheck, support->newcomers_level) :
										   recheck;
}

static void
recheck_at(Support *support, TupleTableSlot *row, int64 level)
{
	MemoryContext caller = MemoryContextSwitchTo(support->context);
	Recheck *recheck = palloc(sizeof(Recheck));

	recheck->level = level;
	recheck->row = ExecCopySlotMinimalTuple(row);
	pairingheap_add(support->rechecks, &recheck->node);
	MemoryContextSwitchTo(caller);
}

static int64
level_of(const Support *support, TupleTableSlot *row)
{
	bool isnull;
	Datum level = slot_getattr(row, LEVEL_COLUMN(support->levels), &isnull);

	return isnull ? NO_LEVEL : DatumGetInt32(level);
}

/* The census of a stored row, or with NULL an empty one, plus "gain" at one level. */
static Datum
changed_census(Support *support, TupleTableSlot *stored, int64 level, int64 gain)
{
	MemoryContext caller = MemoryContextSwitchTo(support->scratch);
	bool isnull;
	Datum census = stored ?
					   slot_getattr(stored, SUPPORT_COLUMN(support->levels), &isnull) :
					   PointerGetDatum(construct_empty_array(INT8OID));

	census = census_change(census, level, gain);
	if (census_count(census, level) < 0)
		report_missing_row(NULL);
	MemoryContextSwitchTo(caller);
	return census;
}

/* The level of the first derivation in a census, or NO_LEVEL. */
static int64
earliest(Datum census)
{
	return census_total(census) > 0 ? census_lowest(census) : NO_LEVEL;
}

/*
 * Return a copy of the stored row that is identical to this one, or NULL.  Set *is_taken
 * if another, equal row is in the result.
 */
static TupleTableSlot *
find_stored(Support *support, TupleTableSlot *row, bool *is_taken)
{
	const Stage *stage = &support->levels->stage;
	TupleTableSlot *own = NULL;
	TupleTableSlot *found;

	*is_taken = false;
	target_seek(support->state, stage->key, row);
	while ((found = target_next(support->state)) != NULL)
	{
		if (!key_match(support->image, found, support->image, row))
			*is_taken |= level_of(support, found) != NO_LEVEL;
		else
		{
			own = ExecCopySlot(support->stored, found);
			own->tts_tid = found->tts_tid;
			if (stage->key_is_unique)
				break;
		}
	}
	return own;
}

/* This row leaves the result at "level": give the others that equal it their turn. */
static void
recheck_equal_rows(Support *support, TupleTableSlot *row, int64 level)
{
	TupleTableSlot *found;

	target_seek(support->state, support->levels->stage.key, row);
	while ((found = target_next(support->state)) != NULL)
		if (!key_match(support->image, found, support->image, row))
			recheck_at(support, found, level + 1);
}

/* A row of the table, with the leading columns of "row". */
static TupleTableSlot *
make_row(Support *support, TupleTableSlot *row, int64 level, Datum census)
{
	TupleTableSlot *result = ExecClearTuple(support->row);
	int width = support->levels->width;

	slot_getallattrs(row);
	memcpy(result->tts_values, row->tts_values, width * sizeof(Datum));
	memcpy(result->tts_isnull, row->tts_isnull, width * sizeof(bool));
	result->tts_values[width] = Int32GetDatum((int32) level);
	result->tts_isnull[width] = level == NO_LEVEL;
	result->tts_values[width + 1] = census;
	result->tts_isnull[width + 1] = false;
	return ExecStoreVirtualTuple(result);
}

/* Settle one row, which has "gain" more derivations at this level than before. */
static void
settle_row(Support *support, TupleTableSlot *row, int64 level, int64 gain, Delta *changed)
{
	bool is_taken;
	TupleTableSlot *stored = find_stored(support, row, &is_taken);
	Datum census = changed_census(support, stored, level, gain);
	int64 first = earliest(census);
	int64 before = stored ? level_of(support, stored) : NO_LEVEL;
	int64 after = before;
	TupleTableSlot *wanted;

	if (before == NO_LEVEL && !is_taken && first <= level)
		after = stored ? level : support->newcomers_level;
	else if (before == level && first > level)
		after = NO_LEVEL;
	wanted = make_row(support, row, after, census);

	/* It has no support now, but may have some by the time its own level is settled. */
	if (first > after)
		recheck_at(support, wanted, after);
	else if (after == NO_LEVEL && first != NO_LEVEL && !is_taken)
		recheck_at(support, wanted, first);

	if (after < before)
		bag_add_columns(stored ? changed->inserted : support->newcomers, wanted,
						support->derivation);
	if (after > before)
		bag_add_columns(changed->deleted, stored, support->derivation);
	if (after > before && !support->levels->stage.key_is_unique)
		recheck_equal_rows(support, row, level);

	if (stored != NULL && after == NO_LEVEL && first == NO_LEVEL)
		target_delete(support->state, stored);
	else if (stored != NULL && (gain != 0 || after != before))
		target_update(support->state, stored, wanted);
	else if (stored == NULL && gain != 0)
		target_insert(support->state, wanted);
}

/* The rows to settle at a level, each with its gain in derivations. */
static Tally *
rows_due(Support *support, int64 level, const Delta *derivations)
{
	Tally *tally = tally_begin(derivations->inserted->desc, support->image);

	tally_add_all(tally, derivations->inserted, 1);
	tally_add_all(tally, derivations->deleted, -1);
	while (next_recheck(support) == level)
	{
		Recheck *recheck = pairingheap_container(
			Recheck, node, pairingheap_remove_first(support->rechecks));

		tally_add(tally, ExecStoreMinimalTuple(recheck->row, support->waiting, true), 0);
		pfree(recheck);
	}
	return tally;
}

void
support_settle(Support *support, int64 level, const Delta *derivations, Delta *changed)
{
	const Stage *stage = &support->levels->stage;
	Tally *due = rows_due(support, level, derivations);
	HashedRows *seen = stage->key_is_unique ? NULL : hashed_create(1);
	TupleTableSlot *row;
	int64 gain;

	support->newcomers_level = (int64) TYPEALIGN64(LEVEL_SPACING, level);
	while ((row = tally_next(due, &gain)) != NULL)
	{
		/* A row must see what has just become of those that equal it. */
		if (seen != NULL && hashed_find(seen, key_hash(stage->key, row)) != NULL)
			target_flush(support->state);
		else if (seen != NULL)
			hashed_add(seen, key_hash(stage->key, row), row);
		settle_row(support, row, level, gain, changed);
		MemoryContextReset(support->scratch);
	}
	target_flush(support->state);
	if (level == support->newcomers_level)
	{
		bag_add_all(changed->inserted, support->newcomers);
		bag_clear(support->newcomers);
	}
}
