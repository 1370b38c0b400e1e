/*
 * oncommit.c
 *		refresh_on_commit: writers bring views up to date as they commit.
 *
 * Just before it commits, after its deferred triggers, a transaction refreshes the
 * views that watch the logs it wrote.  It holds their refresh locks until it is visible,
 * and takes a new snapshot once it has them, whatever its isolation level.  So each
 * writer builds on all those before it, and every snapshot finds the view and its
 * tables in agreement.
 *
 * A view watches its own inputs, and those of the upstream views that its owner may
 * refresh, which are then refreshed with it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/sinval.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "refresh/pipeline.h"

typedef struct Watcher
{
	Oid view;
	List *batch;   /* the view, after the upstream views that go with it */
	List *watched; /* the relations that these read, and the plain views between */
} Watcher;

/* One for each view with refresh_on_commit; in watchers_context. */
static List *watchers = NIL;
static MemoryContext watchers_context = NULL;
static bool watchers_are_valid = false;
static bool watchers_are_recent = false; /* listed in this transaction */

/* Invalidating this table's cache entry tells every session to look again. */
#define SIGNAL_TABLE "view_states"
static Oid signal_table = InvalidOid;

/* Watchers to refresh even if no log is written; in TopTransactionContext. */
static List *touched = NIL;

static void
relation_changed(Oid relid)
{
	ListCell *cell;

	if (!OidIsValid(relid) || relid == signal_table)
		watchers_are_valid = false;
	foreach(cell, watchers)
	{
		Watcher *watcher = lfirst(cell);

		if (relid == watcher->view || list_member_oid(watcher->watched, relid))
			watchers_are_valid = false;
	}
}

static void
catalog_changed(Datum arg, int cache, uint32 hash)
{
	watchers_are_valid = false;
}

/* A view that is recomputed and does not watch its own inputs counts as a table. */
static List *
watching_batch(Oid view)
{
	List *candidates = list_delete_last(graph_owners_closure(view));
	List *batch = list_make1_oid(view);
	List *inputs = reader_inputs(view);

	for (int i = list_length(candidates) - 1; i >= 0; i--)
	{
		Oid upstream = list_nth_oid(candidates, i);
		List *own_inputs = reader_inputs(upstream);

		if (own_inputs == NIL || !list_member_oid(inputs, upstream))
			continue;
		batch = lcons_oid(upstream, batch);
		inputs = list_concat(inputs, own_inputs);
	}
	return batch;
}

static Watcher *
describe_watcher(Oid view)
{
	Watcher *watcher = palloc0(sizeof(Watcher));
	ListCell *cell;

	watcher->view = view;
	watcher->batch = watching_batch(view);
	foreach(cell, watcher->batch)
	{
		watcher->watched = list_concat(watcher->watched, reader_inputs(lfirst_oid(cell)));
		watcher->watched = list_concat(watcher->watched, graph_sources(lfirst_oid(cell)));
	}
	list_sort(watcher->watched, list_oid_cmp);
	list_deduplicate_oid(watcher->watched);
	return watcher;
}

/* The result lasts until the next call. */
static List *
current_watchers(void)
{
	if (!watchers_are_valid)
	{
		MemoryContext caller = MemoryContextSwitchTo(watchers_context);
		uint64 invalidations = SharedInvalidMessageCounter;
		ListCell *cell;

		watchers = NIL;
		watchers_are_recent = true;
		MemoryContextReset(watchers_context);
		signal_table =
			catalog_is_installed() ? catalog_relation(SIGNAL_TABLE) : InvalidOid;
		foreach(cell, OidIsValid(signal_table) ? view_state_fetch_all(NULL) : NIL)
		{
			Oid view = ((ViewState *) lfirst(cell))->view;

			if (options_of(view).refresh_on_commit && view_is_ready(view))
				watchers = lappend(watchers, describe_watcher(view));
		}
		MemoryContextSwitchTo(caller);
		watchers_are_valid = invalidations == SharedInvalidMessageCounter;
	}
	return watchers;
}

static bool
watches_any(const Watcher *watcher, const List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
		if (list_member_oid(watcher->watched, lfirst_oid(cell)))
			return true;
	return false;
}

/* The views to refresh at commit if these relations are written, in no order. */
List *
on_commit_views(const List *written)
{
	List *all = current_watchers();
	List *views = NIL;
	int known;
	ListCell *cell;

	do
	{
		known = list_length(views);
		foreach(cell, all)
		{
			Watcher *watcher = lfirst(cell);

			if (watches_any(watcher, written) || watches_any(watcher, views) ||
				list_member_oid(touched, watcher->view) ||
				list_member_oid(views, watcher->view))
				views = list_concat_unique_oid(views, watcher->batch);
		}
	} while (list_length(views) > known);
	return views;
}

/* A view can fail the commits of those who write what it watches, as a trigger can. */
static const char *
watch_obstacle(Oid view, Oid relid)
{
	const char *obstacle = changelog_obstacle(relid);

	if (obstacle != NULL)
		return psprintf("%s \"%s\"", obstacle, get_rel_name(relid));
	if (pg_class_aclcheck(relid, class_of(view).relowner, ACL_TRIGGER) != ACLCHECK_OK)
		return psprintf("\"%s\" without the TRIGGER privilege on it",
						get_rel_name(relid));
	return NULL;
}

/* Those of these relations that the view can watch.  Report any other at "level". */
List *
on_commit_watchable(Oid view, const List *relids, int level)
{
	List *watchable = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		const char *obstacle = watch_obstacle(view, lfirst_oid(cell));

		if (obstacle == NULL)
			watchable = lappend_oid(watchable, lfirst_oid(cell));
		else
			ereport(
				level,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg(
					 "materialized view \"%s\" cannot be refreshed on commit: it reads %s",
					 get_rel_name(view), obstacle),
				 errhint("Use refresh_interval instead.")));
	}
	return watchable;
}

/* What a batch reads from outside itself, in order of OID. */
static List *
outer_inputs(const List *batch)
{
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, batch)
		inputs = list_concat(inputs, reader_inputs(lfirst_oid(cell)));
	list_sort(inputs, list_oid_cmp);
	list_deduplicate_oid(inputs);
	return list_difference_oid(inputs, batch);
}

static void
touch(const Watcher *watcher)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	touched = list_append_unique_oid(touched, watcher->view);
	MemoryContextSwitchTo(caller);
}

void
on_commit_request(Oid relid)
{
	ListCell *cell;

	foreach(cell, current_watchers())
		if (list_member_oid(((Watcher *) lfirst(cell))->watched, relid))
			touch(lfirst(cell));
}

/* Writers that do not know of the view must have gone before it catches up. */
static void
catch_up_at_commit(const Watcher *watcher)
{
	ListCell *cell;

	foreach(cell, outer_inputs(watcher->batch))
	{
		LockRelationOid(lfirst_oid(cell), ShareRowExclusiveLock);
		find_all_inheritors(lfirst_oid(cell), ShareRowExclusiveLock, NULL);
	}
	touch(watcher);
}

void
on_commit_reconsider(Oid relid)
{
	ListCell *cell;

	CacheInvalidateRelcacheByRelid(catalog_relation(SIGNAL_TABLE));
	CommandCounterIncrement();
	watchers_are_valid = false;
	foreach(cell, current_watchers())
	{
		Watcher *watcher = lfirst(cell);

		if (watcher->view == relid || list_member_oid(watcher->watched, relid))
			catch_up_at_commit(watcher);
	}
}

/* Wait for TRUNCATE and the like now: it will need the refresh locks to commit. */
static void
lock_inputs(const List *views)
{
	ListCell *cell;

	foreach(cell, outer_inputs(views))
	{
		changelog_lock(lfirst_oid(cell));
		find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL);
	}
}

static void
refresh_watchers(void *views)
{
	List *ready = NIL;
	ListCell *cell;

	PushActiveSnapshot(GetTransactionSnapshot());
	lock_inputs(views);

	/* While we queued, a view may have been dropped, emptied or given other options. */
	refresh_lock_views(views);
	foreach(cell, (List *) views)
	{
		LockRelationOid(lfirst_oid(cell), RowExclusiveLock);
		if (view_is_ready(lfirst_oid(cell)))
			ready = lappend_oid(ready, lfirst_oid(cell));
	}
	refresh_views(graph_order(ready), true);
	PopActiveSnapshot();
}

/*
 * RollbackAndReleaseCurrentSubTransaction() asserts that its parent is not running
 * COMMIT, though that does no harm.  So there we give it a parent that never fails.
 */
#ifdef USE_ASSERT_CHECKING
static ErrorData *shielded_error;

static void
attempt_to_refresh(void *views)
{
	shielded_error = attempt(refresh_watchers, views);
}

static void
refresh_during_commit(List *views)
{
	attempt(attempt_to_refresh, views);
	if (shielded_error != NULL)
		ReThrowError(shielded_error);
}
#else
#define refresh_during_commit(views) refresh_watchers(views)
#endif

/* The transaction has run its last statement, so none can see it change its ways. */
static void
refresh_before_commit(List *views)
{
	int isolation = XactIsoLevel;
	bool read_only = XactReadOnly;

	XactIsoLevel = XACT_READ_COMMITTED;
	XactReadOnly = false;
	PG_TRY();
	{
		refresh_during_commit(views);
	}
	PG_FINALLY();
	{
		XactIsoLevel = isolation;
		XactReadOnly = read_only;
	}
	PG_END_TRY();
}

/* A refresh that finds its view to have new inputs asks for another round. */
static void
before_commit(void)
{
	List *due = postponed_take_views();

	postponed_track();
	for (List *written = list_concat_copy(changelog_written(), due);
		 written != NIL || touched != NIL; written = due = NIL)
	{
		List *views;

		CommandCounterIncrement();
		views = list_concat_unique_oid(on_commit_views(written), due);
		touched = NIL;
		if (views != NIL)
			refresh_before_commit(views);
	}
}

/* A rollback may bring back a view that is not in the list, and so goes unnoticed. */
static void
end_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
				   void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && watchers_are_recent)
		watchers_are_valid = false;
}

static void
end_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		before_commit();
	else
	{
		if (event != XACT_EVENT_COMMIT && watchers_are_recent)
			watchers_are_valid = false;
		watchers_are_recent = false;
	}
	touched = NIL;
}

/* Callbacks run newest first: call this after notify_init() and changelog_init(). */
void
on_commit_init(void)
{
	watchers_context = AllocSetContextCreate(TopMemoryContext, "protonbase watchers",
											 ALLOCSET_SMALL_SIZES);
	on_relation_change(relation_changed);
	CacheRegisterSyscacheCallback(NAMESPACEOID, catalog_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHOID, catalog_changed, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, catalog_changed, (Datum) 0);
	RegisterXactCallback(end_transaction, NULL);
	RegisterSubXactCallback(end_subtransaction, NULL);
}
