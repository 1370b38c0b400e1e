/*
 * state.c
 *		The tables that say what is tracked, and the locks that guard them.
 *
 * Each change invalidates the relation that it concerns, for the sake of cache.c.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "changelog/internal.h"

Oid
state_index(const char *name)
{
	return get_relname_relid(name, catalog_store_schema());
}

/*
 * Register the snapshot, or else the latest one.  A catalog snapshot serves for
 * that because a writer may take one anywhere, even in parallel mode.
 */
Snapshot
state_snapshot(Snapshot snapshot)
{
	if (snapshot != NULL)
		return RegisterSnapshot(snapshot);
	InvalidateCatalogSnapshot();
	return RegisterSnapshot(GetCatalogSnapshot(RelationRelationId));
}

/* Copies of the rows with "key" in an indexed column; with no index, of all rows. */
static List *
fetch(const char *name, const char *index, AttrNumber column, Oid key, Snapshot snapshot)
{
	Relation table = catalog_open(name, AccessShareLock);
	Snapshot registered = state_snapshot(snapshot);
	List *rows = NIL;
	ScanKeyData scankey;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&scankey, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
	scan = systable_beginscan(table, index ? state_index(index) : InvalidOid,
							  index != NULL, registered, index ? 1 : 0, &scankey);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	UnregisterSnapshot(registered);
	table_close(table, AccessShareLock);
	return rows;
}

/* Insert a row with no nulls, in place of the one in "old" if there is one. */
static void
put(const char *name, List *old, Datum *values)
{
	Relation table = catalog_open(name, RowExclusiveLock);
	bool *isnull = palloc0(sizeof(bool) * RelationGetNumberOfAttributes(table));
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(table), values, isnull);

	if (old != NIL)
		CatalogTupleUpdate(table, &((HeapTuple) linitial(old))->t_self, tuple);
	else
		CatalogTupleInsert(table, tuple);
	table_close(table, RowExclusiveLock);
}

void
state_delete(const char *name, List *tuples)
{
	Relation table = catalog_open(name, RowExclusiveLock);
	ListCell *cell;

	foreach(cell, tuples)
		CatalogTupleDelete(table, &((HeapTuple) lfirst(cell))->t_self);
	table_close(table, RowExclusiveLock);
}

static void
announce(Oid relid)
{
	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		CacheInvalidateRelcacheByRelid(relid);
	CommandCounterIncrement();
}

/* The OIDs of all tracked relations, ascending. */
List *
state_tracked(void)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, fetch("logs", NULL, 1, InvalidOid, NULL))
		relids = lappend_oid(relids, ROW_OF(LogRow, lfirst(cell))->relid);
	list_sort(relids, list_oid_cmp);
	return relids;
}

/* NULL if the relation is not tracked. */
LogRow *
state_log(Oid relid, Snapshot snapshot)
{
	List *rows = fetch("logs", "logs_pkey", 1, relid, snapshot);

	return rows ? ROW_OF(LogRow, linitial(rows)) : NULL;
}

void
state_put_log(const LogRow *row)
{
	List *old = fetch("logs", "logs_pkey", 1, row->relid, NULL);
	Datum values[] = {ObjectIdGetDatum(row->relid), ObjectIdGetDatum(row->log),
					  TimestampTzGetDatum(row->pruned_until),
					  FullTransactionIdGetDatum(row->pruned_xid),
					  BoolGetDatum(row->active)};

	put("logs", old, values);

	/* Pruning changes nothing that is cached, and must not discard plans. */
	if (old == NIL || ROW_OF(LogRow, linitial(old))->active != row->active)
		announce(row->relid);
	else
		CommandCounterIncrement();
}

/* Remove all trace of a relation, except its commit times. */
void
state_forget_log(Oid relid)
{
	List *members = state_members(relid);
	ListCell *cell;

	state_delete("logs", fetch("logs", "logs_pkey", 1, relid, NULL));
	state_delete("breaks", state_breaks(relid, NULL));
	state_delete("members", members);
	foreach(cell, members)
		announce(ROW_OF(MemberRow, lfirst(cell))->member);
	announce(relid);
}

/* The MemberRow tuples of a tracked relation. */
List *
state_members(Oid relid)
{
	return fetch("members", "members_by_relid", 1, relid, NULL);
}

/* The MemberRow tuples that name this table as a member. */
List *
state_memberships(Oid member)
{
	return fetch("members", "members_by_member", 2, member, NULL);
}

static List *
find_member(Oid relid, Oid member)
{
	ListCell *cell;

	foreach(cell, state_memberships(member))
		if (ROW_OF(MemberRow, lfirst(cell))->relid == relid)
			return list_make1(lfirst(cell));
	return NIL;
}

void
state_put_member(Oid relid, Oid member, Oid filenode)
{
	Datum values[] = {ObjectIdGetDatum(relid), ObjectIdGetDatum(member),
					  ObjectIdGetDatum(filenode)};

	put("members", find_member(relid, member), values);
	announce(member);
}

void
state_forget_member(Oid relid, Oid member)
{
	state_delete("members", find_member(relid, member));
	announce(member);
}

/* The BreakRow tuples of a tracked relation. */
List *
state_breaks(Oid relid, Snapshot snapshot)
{
	return fetch("breaks", "breaks_by_relid", 1, relid, snapshot);
}

/* Record a break by our own transaction, unless that is on record already. */
void
state_add_break(Oid relid, bool is_cut)
{
	FullTransactionId xid = GetTopFullTransactionId();
	Datum values[] = {ObjectIdGetDatum(relid), BoolGetDatum(is_cut),
					  FullTransactionIdGetDatum(xid)};
	ListCell *cell;

	foreach(cell, state_breaks(relid, NULL))
	{
		BreakRow *row = ROW_OF(BreakRow, lfirst(cell));

		if (FullTransactionIdEquals(row->xid, xid) && (row->is_cut || !is_cut))
			return;
	}
	put("breaks", NIL, values);
	announce(relid);
}

void
log_lock(Oid relid, LogLock lock, LOCKMODE mode)
{
	LockDatabaseObject(RelationRelationId, relid, lock, mode);
}

bool
log_try_lock(Oid relid, LogLock lock, LOCKMODE mode)
{
	return ConditionalLockDatabaseObject(RelationRelationId, relid, lock, mode);
}

void
log_unlock(Oid relid, LogLock lock, LOCKMODE mode)
{
	UnlockDatabaseObject(RelationRelationId, relid, lock, mode);
}
