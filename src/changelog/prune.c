/*
 * prune.c
 *		Removing from a log what has expired, and keeping it within max_log_size.
 *
 * A log that is too large gives up all its history first, and then its readers that lag
 * by more than the limit.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "changelog/pruner.h"
#include "compat.h"

static int64
prune_locked(Oid relid, bool *changed)
{
	Pruner *pruner = pruner_open(relid);
	int64 limit = (int64) max_log_size * 1024;
	bool too_large;

	if (pruner == NULL)
		return 0;
	too_large = log_bytes(pruner->log) > limit;
	if (too_large)
		pruner_abandon_laggards(pruner, limit);
	pruner_expire(pruner, too_large ? history_now() :
									  GetCurrentTimestamp() - history_retention(relid));
	pruner_close(pruner);

	if (too_large)
		log_compact(relid, limit / 2);
	*changed = log_index_packs(relid) || pruner->changed;
	return pruner->removed;
}

int64
changelog_prune(Oid relid)
{
	bool changed = false;
	int64 removed;

	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return 0;
	changelog_sync(relid);
	if (!log_try_lock(relid, LOG_LOCK_HOLD, ExclusiveLock))
		return 0;
	removed = prune_locked(relid, &changed);
	if (!changed)
		log_unlock(relid, LOG_LOCK_HOLD, ExclusiveLock);
	return removed;
}

/* To abandon readers, the caller locks them out of the log and then leaves a break. */
static void
expire_history(Oid relid, bool abandon_readers)
{
	Pruner *pruner = pruner_open(relid);

	pruner->patient = !abandon_readers;
	if (abandon_readers)
	{
		pruner->abandoned = pruner->holding;
		pruner->holding = NIL;
	}
	pruner_expire(pruner, history_now());
	pruner_close(pruner);
}

/* Erase the log's rows, also from its files.  Readers that needed any meet a cut. */
static void
purge(Oid relid)
{
	log_lock(relid, LOG_LOCK_HOLD, ExclusiveLock);
	if (!log_of(relid).active)
		return;

	/* Do most of the work before writers have to wait. */
	expire_history(relid, false);
	LockRelationOid(log_of(relid).table, AccessExclusiveLock);
	expire_history(relid, true);
	log_rewrite(relid);
	log_end_history(relid);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_prune);
Datum
protonbase_prune(PG_FUNCTION_ARGS)
{
	int64 removed = 0;
	ListCell *cell;

	PreventCommandIfReadOnly("prune()");
	foreach(cell, changelog_tracked())
	{
		Oid relid = lfirst_oid(cell);

		if (get_rel_relkind(relid) == '\0' || compat_owns_relation(relid, GetUserId()))
			removed += changelog_prune(relid);
	}
	PG_RETURN_INT64(removed);
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_purge_history);
Datum
protonbase_purge_history(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	bool any = false;
	ListCell *cell;

	PreventCommandIfReadOnly("purge_history()");
	if (get_rel_relkind(relid) == '\0')
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_TABLE),
				 errmsg("relation with OID %u does not exist", relid),
				 errhint("protonbase.tables lists the relations that have history.")));
	if (!compat_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));

	foreach(cell, hierarchy_members(relid, AccessShareLock))
	{
		any |= OidIsValid(log_of(lfirst_oid(cell)).table);
		purge(lfirst_oid(cell));
	}
	if (!any)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("\"%s\" has no history of its own", get_rel_name(relid)),
						errhint("protonbase.tables lists the relations that have.")));
	PG_RETURN_VOID();
}
