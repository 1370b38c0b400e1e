/*
 * follow.c
 *		Keeping logs true through DDL.
 *
 * After a statement, the catalogs are compared with what we have on record for
 * the tables that it touched, and for those only, so that work on one partition
 * neither reads nor locks the others.  Rows that came or went without a row
 * event are logged; whatever cannot be logged cuts the log.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/datum.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "changelog/internal.h"
#include "compat.h"

static bool
is_tracked(Oid relid)
{
	return OidIsValid(log_of(relid).table);
}

/* Log a table's rows as joining (+1) or leaving (-1) a tracked relation. */
static void
move_member(Oid relid, Oid member, int sign)
{
	Relation table = try_table_open(member, ShareRowExclusiveLock);

	log_lock(relid, LOG_LOCK_SHAPE, ExclusiveLock);
	if (table != NULL)
	{
		writer_log_table(table, relid, sign);
		table_close(table, NoLock);
	}
	if (sign > 0)
		state_put_member(relid, member, class_of(member).relfilenode);
	else
		state_forget_member(relid, member);
	if (table == NULL)
		log_cut(relid, "a partition or child was dropped along with another object");
	else
		log_break(relid, false);
}

void
changelog_before_drop(List *relids)
{
	ListCell *dropped;
	ListCell *cell;

	foreach(dropped, relids)
		foreach(cell, state_memberships(lfirst_oid(dropped)))
		{
			MemberRow *row = ROW_OF(MemberRow, lfirst(cell));

			if (!list_member_oid(relids, row->relid))
				move_member(row->relid, row->member, -1);
		}
}

/* Log each row as changing from the log's default in the "added" columns to its own. */
static void
log_added_values(Relation table, Oid relid, List *added)
{
	Route *route = layout_route(table, relid, log_of(relid).table);
	LogWriter *writer = writer_open_route(route);
	Relation log = table_open(log_of(relid).table, RowExclusiveLock);
	Snapshot latest = register_latest_snapshot();
	TupleTableSlot *row = table_slot_create(table, NULL);
	TableScanDesc scan = table_beginscan(table, latest, 0, NULL);
	ListCell *cell;

	while (writer != NULL && table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		changelog_write(writer, row, +1);
		foreach(cell, added)
		{
			int column = route->source[lfirst_int(cell) - 1] - 1;

			row->tts_values[column] =
				getmissingattr(RelationGetDescr(log), LOG_HEADER + lfirst_int(cell),
							   &row->tts_isnull[column]);
		}
		changelog_write(writer, row, -1);
	}
	changelog_writer_close(writer);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	UnregisterSnapshot(latest);
	table_close(log, NoLock);
}

/* Do old rows show the same default in a column of a member as in its mirror? */
static bool
have_same_default(Relation table, AttrNumber attnum, Relation log, AttrNumber mirror)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(log), mirror - 1);
	bool own_isnull;
	bool logged_isnull;
	Datum own = getmissingattr(RelationGetDescr(table), attnum, &own_isnull);
	Datum logged = getmissingattr(RelationGetDescr(log), mirror, &logged_isnull);

	if (own_isnull || logged_isnull)
		return own_isnull == logged_isnull;
	return datumIsEqual(own, logged, column->attbyval, column->attlen);
}

/* Do the member's old rows show anything but the log's default in the added columns? */
static bool
has_own_values(Relation table, const MemberRow *row, List *added)
{
	Relation log = table_open(log_of(row->relid).table, AccessShareLock);
	bool own = row->filenode != table->rd_rel->relfilenode;
	ListCell *cell;

	foreach(cell, added)
	{
		AttrNumber attnum =
			get_attnum(row->member, get_attname(row->relid, lfirst_int(cell), false));
		Form_pg_attribute column;

		if (attnum == InvalidAttrNumber)
			continue;
		own |= !have_same_default(table, attnum, log, LOG_HEADER + lfirst_int(cell));

		/* An inheritance child may have had such a column already. */
		column = TupleDescAttr(RelationGetDescr(table), attnum - 1);
		own |=
			row->member != row->relid && (column->attislocal || column->attinhcount > 1);
	}
	table_close(log, NoLock);
	return own;
}

/* Change the log's columns as the relation's were, keeping its rows. */
static void
follow_columns(Oid relid)
{
	List *members = state_members(relid);
	Oid sample = members ? ROW_OF(MemberRow, linitial(members))->member : InvalidOid;
	List *added = layout_follow(relid, log_of(relid).table, sample);
	ListCell *cell;

	foreach(cell, members)
	{
		MemberRow *row = ROW_OF(MemberRow, lfirst(cell));
		Relation table = try_table_open(row->member, ShareRowExclusiveLock);

		if (table == NULL)
			continue;
		CacheInvalidateRelcache(table);
		if (added != NIL && has_own_values(table, row, added))
		{
			bool has_room = log_has_room(relid, table, 2);

			if (has_room)
				log_added_values(table, relid, added);
			log_break(relid, !has_room);
		}
		table_close(table, NoLock);
	}
	CommandCounterIncrement();
}

/* Follow a change to the columns or the key of a tracked relation. */
static void
follow_layout(Oid relid)
{
	Oid log = log_of(relid).table;

	if (!layout_can_follow(relid, log))
	{
		track_restart(relid);
		return;
	}
	if (!layout_fits(relid, log))
		follow_columns(relid);
	log_index_key(relid, log);
}

static bool
holds_lock(Oid relid, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return compat_lock_held(&tag, mode);
}

/* May a change have got past capture while its triggers were not as they should be? */
static bool
may_have_missed(Oid member, int flags)
{
	if (!(flags & ALTERED_TRIGGERS) && !triggers_are_enabled(member))
		return true;

	/* Event triggers run before we can put the triggers right. */
	return (flags & ALTERED_THEN_WRITTEN) && holds_lock(member, RowExclusiveLock) &&
		   !triggers_are_whole(member);
}

/* Follow a change to a table that remains a member of a tracked relation. */
static void
follow_storage(const MemberRow *row, int flags)
{
	bool rewritten = row->filenode != class_of(row->member).relfilenode;
	bool cut = (rewritten && (flags & ALTERED_VALUES)) || (flags & ALTERED_FORMULA) ||
			   may_have_missed(row->member, flags);

	if (rewritten)
		state_put_member(row->relid, row->member, class_of(row->member).relfilenode);
	if (rewritten || cut)
		log_break(row->relid, cut);
}

/* Make a table a member of just the tracked relations at and above it. */
static void
follow_member(Oid member, int flags)
{
	List *recorded = state_memberships(member);
	List *wanted = NIL;
	ListCell *cell;

	foreach(cell, has_own_rows(member) ? hierarchy_above(member) : NIL)
		if (is_tracked(lfirst_oid(cell)))
			wanted = lappend_oid(wanted, lfirst_oid(cell));

	foreach(cell, recorded)
	{
		MemberRow *row = ROW_OF(MemberRow, lfirst(cell));

		if (list_member_oid(wanted, row->relid))
			follow_storage(row, flags);
		else
			move_member(row->relid, member, -1);
		wanted = list_delete_oid(wanted, row->relid);
	}
	foreach(cell, wanted)
		move_member(lfirst_oid(cell), member, +1);

	/* Dropping a trigger takes a lock that a concurrent DETACH gets only at its end. */
	if (state_memberships(member) != NIL)
		triggers_install(member);
	else if (holds_lock(member, AccessExclusiveLock))
		triggers_remove(member);
}

/* The altered relations, and those that they are or were part of; ascending. */
static List *
affected_relations(List *alterations)
{
	List *relids = NIL;
	ListCell *altered;
	ListCell *cell;

	foreach(altered, alterations)
	{
		Oid relid = ((Alteration *) lfirst(altered))->relid;

		relids = list_concat(relids, hierarchy_above(relid));
		foreach(cell, state_memberships(relid))
			relids = lappend_oid(relids, ROW_OF(MemberRow, lfirst(cell))->relid);
	}
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	return relids;
}

static void
follow_alterations(List *alterations)
{
	ListCell *altered;
	ListCell *cell;

	foreach(cell, affected_relations(alterations))
		track_as_needed(lfirst_oid(cell));

	foreach(altered, alterations)
		if (is_tracked(((Alteration *) lfirst(altered))->relid))
			follow_layout(((Alteration *) lfirst(altered))->relid);

	foreach(altered, alterations)
	{
		Alteration *alteration = lfirst(altered);

		follow_member(alteration->relid, alteration->flags);
		if (alteration->flags & ALTERED_PARENTS)
			for_each_from(cell, hierarchy_members(alteration->relid, AccessShareLock), 1)
				follow_member(lfirst_oid(cell), 0);
	}
}

void
changelog_follow(List *alterations)
{
	if (alterations != NIL && !IsBinaryUpgrade && catalog_is_installed())
	{
		CommandCounterIncrement();
		PushActiveSnapshot(GetTransactionSnapshot());
		follow_alterations(alterations);
		PopActiveSnapshot();
	}
	track_deferred();
}
