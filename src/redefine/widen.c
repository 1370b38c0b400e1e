/*
 * widen.c
 *		Letting ALTER TABLE change the type of a column that views read.
 *
 * The server refuses that when it finds a view's record in pg_depend.  If a view with a
 * refresh_mode is among those above the column, we take the records away, and have the
 * views follow once the table has changed.  Other tables are left to the server's rule.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "redefine/internal.h"

struct Widening
{
	AlterTableStmt *stmt;
	Oid target;
	List *columns;			/* the pg_attribute rows to be retyped, as they were */
	List *computed;			/* the names of those that have a USING clause */
	List *references;		/* of views, to those */
	Dependents *dependents; /* NULL if none is ours */
	List *hidden;			/* see hide_null_references() */
};

List *
tables_under(Oid target, LOCKMODE lockmode)
{
	List *tables = NIL;
	ListCell *cell;

	if (get_rel_relkind(target) != RELKIND_COMPOSITE_TYPE)
		return find_all_inheritors(target, lockmode, NULL);
	foreach(cell, catalog_lookup(RelationRelationId, InvalidOid, Anum_pg_class_reloftype,
								 get_rel_type_id(target), NULL))
	{
		Oid typed = ROW_OF(FormData_pg_class, lfirst(cell))->oid;

		if (!compat_owns_relation(typed, GetUserId()))
			continue;
		if (lockmode != NoLock)
			LockRelationOid(typed, lockmode);
		tables =
			list_concat_unique_oid(tables, find_all_inheritors(typed, lockmode, NULL));
	}
	return tables;
}

static List *
commands_of_kind(const AlterTableStmt *stmt, AlterTableType subtype)
{
	List *commands = NIL;
	ListCell *cell;

	foreach(cell, stmt->cmds)
		if (lfirst_node(AlterTableCmd, cell)->subtype == subtype)
			commands = lappend(commands, lfirst(cell));
	return commands;
}

static void
add_column(Widening *widening, Oid table, const char *name)
{
	HeapTuple column = SearchSysCacheCopyAttName(table, name);
	ListCell *cell;

	if (column == NULL)
		return;
	widening->columns = lappend(widening->columns, column);
	foreach(cell, references_to(RelationRelationId, table))
	{
		Form_pg_depend reference = ROW_OF(FormData_pg_depend, lfirst(cell));

		if (reference->refobjsubid == ROW_OF(FormData_pg_attribute, column)->attnum &&
			OidIsValid(referring_view(reference)))
			widening->references =
				list_append_unique_ptr(widening->references, lfirst(cell));
	}
}

/* Find the columns and the views above them, and return those views if any is ours. */
static List *
find_views(Widening *widening)
{
	List *names = NIL;
	Dependents *dependents;
	ListCell *table;
	ListCell *cell;

	foreach(cell, commands_of_kind(widening->stmt, AT_AlterColumnType))
		names =
			list_append_unique(names, makeString(lfirst_node(AlterTableCmd, cell)->name));
	widening->columns = widening->references = NIL;
	widening->dependents = NULL;
	foreach(table, names && OidIsValid(widening->target) ?
					   tables_under(widening->target, NoLock) :
					   NIL)
		foreach(cell, names)
			add_column(widening, lfirst_oid(table), strVal(lfirst(cell)));

	dependents = dependents_find(widening->references);
	foreach(cell, dependents_views(dependents))
		if (options_of(lfirst_oid(cell)).refresh_mode != REFRESH_MODE_NONE)
			widening->dependents = dependents;
	return widening->dependents ? dependents_views(dependents) : NIL;
}

/* In the order of a refresh, and then of a reader: from the top down. */
static void
lock_views_and_tables(LockTry *try, int deadlocks, void *arg)
{
	Widening *widening = arg;
	List *locked = NIL;
	List *views;

	while ((views = list_difference_oid(find_views(widening), locked)) != NIL)
	{
		List *refreshed = NIL;
		ListCell *cell;

		foreach(cell, views)
			refreshed = list_concat(refreshed, views_refreshed_with(lfirst_oid(cell)));
		take_refresh_locks(try, refreshed);
		for (int i = list_length(views) - 1; i >= 0; i--)
			take_relation(try, list_nth_oid(views, i), AccessExclusiveLock);
		take_relation(try, widening->target, AccessExclusiveLock);
		widening->target = AlterTableLookupRelation(widening->stmt, AccessExclusiveLock);
		foreach(cell, tables_under(widening->target, NoLock))
			take_relation(try, lfirst_oid(cell), AccessExclusiveLock);
		locked = list_concat(locked, views);
	}
}

static void
set_views_aside(Widening *widening)
{
	ListCell *cell;

	foreach(cell, commands_of_kind(widening->stmt, AT_AlterColumnType))
		if (castNode(ColumnDef, lfirst_node(AlterTableCmd, cell)->def)->raw_default !=
			NULL)
			widening->computed = lappend(
				widening->computed, makeString(lfirst_node(AlterTableCmd, cell)->name));
	dependents_note_plans(widening->dependents);
	dependents_note_definitions(widening->dependents);
	catalog_delete_all(widening->references);
	CommandCounterIncrement();
}

Widening *
widening_begin(AlterTableStmt *stmt)
{
	Widening *widening;
	ListCell *cell;

	if ((commands_of_kind(stmt, AT_AlterColumnType) == NIL &&
		 commands_of_kind(stmt, AT_AddColumn) == NIL) ||
		XactReadOnly || IsBinaryUpgrade || !catalog_is_installed())
		return NULL;
	widening = palloc0(sizeof(Widening));
	widening->stmt = stmt;
	widening->target = AlterTableLookupRelation(stmt, NoLock);
	if (catalog_is_current() && find_views(widening) != NIL)
		lock_politely(lock_views_and_tables, widening);
	if (widening->dependents != NULL)
		set_views_aside(widening);

	widening->target = AlterTableLookupRelation(stmt, AccessExclusiveLock);
	if (OidIsValid(widening->target) &&
		(widening->dependents != NULL || changelog_covers(widening->target)))
		foreach(cell, tables_under(widening->target, AccessExclusiveLock))
			widening->hidden =
				list_concat(widening->hidden, hide_null_references(lfirst_oid(cell)));
	return widening;
}

void
widening_end(Widening *widening)
{
	ListCell *cell;

	if (widening == NULL)
		return;
	CommandCounterIncrement();
	restore_references(widening->hidden);
	if (widening->dependents == NULL)
		return;
	foreach(cell, widening->columns)
	{
		Form_pg_attribute before = ROW_OF(FormData_pg_attribute, lfirst(cell));
		HeapTuple after = SearchSysCacheCopyAttNum(before->attrelid, before->attnum);

		dependents_note_retype(
			widening->dependents, widening->references, before,
			after != NULL && widens(before, ROW_OF(FormData_pg_attribute, after)) &&
				!list_member(widening->computed, makeString(NameStr(before->attname))));
	}
	PushActiveSnapshot(GetTransactionSnapshot());
	dependents_follow(widening->dependents, NULL);
	PopActiveSnapshot();
}
