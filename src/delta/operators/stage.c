/*
 * stage.c
 *		What all stages share: keeping a result in a state table.
 *
 * A stage's old rows are read from its table, never computed again.  That matters
 * beyond speed: a float sum, or a tie under LIMIT, need not come out the same twice.
 * Its delta is whatever maintenance writes to the table.
 */
#include "postgres.h"

#include "delta/operators/operator.h"

void *
stage_allocate(const StageKind *kind, List *sources, TupleDesc desc, List *key)
{
	Stage *stage = palloc0(kind->size);

	stage->kind = kind;
	stage->sources = sources;
	stage->desc = desc;
	stage->key = key_create(desc, key, false);
	return stage;
}

static void
insert_row(TupleTableSlot *row, void *state)
{
	target_insert(state, row);
}

/* Load a state table that is new, and has no index yet. */
void
stage_fill(Stage *stage)
{
	Target *state = target_open(stage->relid, stage->key, NULL);

	stage->kind->compute(stage, insert_row, state);
	target_close(state);
}

void
stage_replace_all(Stage *stage, Target *state)
{
	Merge *merge = merge_begin(state, NULL);

	stage->kind->compute(stage, merge_add, merge);
	merge_end(merge);
	stage->recomputed_whole = true;
}

/* Bring the table up to date without any delta. */
void
stage_recompute(Stage *stage)
{
	Target *state = target_open(stage->relid, stage->key, NULL);

	stage_replace_all(stage, state);
	target_close(state);
}

/* Bring the table up to date from its sources' deltas, and set the stage's own. */
void
stage_maintain(Stage *stage)
{
	bool changed = false;
	ListCell *cell;

	stage->delta = delta_create(stage->desc);
	stage->recomputed_whole = false;
	foreach(cell, stage->sources)
		changed |= operator_changed(lfirst(cell));
	if (changed)
	{
		Target *state = target_open(stage->relid, stage->key, stage->delta);

		stage->kind->maintain(stage, state);
		target_close(state);
		delta_net(stage->delta);
	}
}
