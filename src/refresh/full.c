/*
 * full.c
 *		Refreshing a view by running its whole query.
 *
 * The result is merged into the view, so that only rows that differ are written and
 * logged; readers, history and views downstream cannot tell this from a delta.  Only a
 * view that is not populated, and so has no readers, is loaded in bulk.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/multixact.h"
#include "access/xact.h"
#include "commands/cluster.h"
#include "commands/matview.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "refresh/internal.h"

#define LOAD_OPTIONS (TABLE_INSERT_SKIP_FSM | TABLE_INSERT_FROZEN)

typedef struct Load
{
	Relation heap;
	BulkInsertState bulk;
	CommandId command;
	int64 count;
} Load;

static void
load_row(TupleTableSlot *row, void *arg)
{
	Load *load = arg;

	table_tuple_insert(load->heap, row, load->command, LOAD_OPTIONS, load->bulk);
	load->count++;
	progress_count_row();
}

/* Fill new storage and swap it in, which also builds the indexes. */
static void
load_view(Refresh *refresh)
{
	Relation view = table_open(refresh->view, AccessExclusiveLock);
	char persistence = view->rd_rel->relpersistence;
	Oid heap = make_new_heap(refresh->view, view->rd_rel->reltablespace,
							 view->rd_rel->relam, persistence, AccessExclusiveLock);
	Load load = {table_open(heap, AccessExclusiveLock), GetBulkInsertState(),
				 GetCurrentCommandId(true)};

	plan_run(refresh->plan, load_row, &load);
	FreeBulkInsertState(load.bulk);
	table_finish_bulk_insert(load.heap, LOAD_OPTIONS);
	table_close(load.heap, NoLock);

	SetMatViewPopulatedState(view, true);
	pgstat_count_heap_insert(view, load.count);
	table_close(view, NoLock);
	progress_enter(PHASE_INDEXING);
	finish_heap_swap(refresh->view, heap, false, false, true, true, RecentXmin,
					 ReadNextMultiXactId(), persistence);
	changelog_cut(refresh->view);
	refresh->written.inserted = load.count;
	if (options_of(refresh->view).refresh_on_commit)
		on_commit_reconsider(refresh->view);
}

static void
merge_view(Refresh *refresh)
{
	Target *view = target_open(refresh->view, plan_key(refresh->plan), NULL);
	Merge *merge = merge_begin(view, NULL);

	plan_run(refresh->plan, merge_add, merge);
	progress_enter(PHASE_APPLYING);
	merge_end(merge);
	refresh->written = target_close(view);
}

static void
recompute_state(Refresh *refresh)
{
	ViewState *state = refresh->state;
	ViewPlan *plan = refresh->plan;

	if (plan->obstacle == NULL && state->fingerprint == plan->fingerprint)
	{
		plan_attach_state(plan, state->state_tables);
		plan_recompute_state(plan);
		return;
	}
	view_drop_state(state);
	state->state_tables = list_concat(plan_create_state(plan), state->state_tables);
	state->fingerprint = plan->fingerprint;
}

void
refresh_fully(Refresh *refresh)
{
	bool populated = view_is_populated(refresh->view);

	/* Its log does not lead to the rows that it has. */
	if (populated && refresh->state->filenode != class_of(refresh->view).relfilenode)
		changelog_cut(refresh->view);

	progress_enter(PHASE_RECOMPUTING);
	bags_begin();
	plan_begin(refresh->plan, GetCurrentTransactionStartTimestamp());
	recompute_state(refresh);
	if (populated)
		merge_view(refresh);
	else
		load_view(refresh);
	bags_end();

	progress_enter(PHASE_INDEXING);
	if (refresh->plan->obstacle == NULL)
		locator_ensure(refresh->view, plan_key(refresh->plan));
	refresh->action = ACTION_FULL;
}
