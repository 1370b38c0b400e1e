/*
 * table_drop.c
 *		What must happen before a DROP, while the objects are still whole.
 *
 * These steps run ahead of the server's own privilege checks, so they touch
 * only what the user owns.  If the DROP then fails, they roll back with it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/extension.h"
#include "changelog/changelog.h"
#include "compat.h"
#include "ddl/table.h"

/* Lock the table and those below it, in the order that DROP TABLE does. */
static List *
lock_for_drop(RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	if (!OidIsValid(relid) || !has_superclass(relid) ||
		!compat_owns_relation(relid, GetUserId()))
		return OidIsValid(relid) ? list_make1_oid(relid) : NIL;

	if (get_rel_relispartition(relid))
		LockRelationOid(get_partition_parent(relid, true), AccessExclusiveLock);
	LockRelationOid(relid, AccessExclusiveLock);
	if (RangeVarGetRelid(name, NoLock, true) != relid)
		return NIL;
	return find_all_inheritors(relid, AccessExclusiveLock, NULL);
}

/* Dropping a partition removes its rows from the tables above it. */
static void
before_drop_tables(List *names)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		List *tables = lock_for_drop(makeRangeVarFromNameList(lfirst(cell)));

		if (tables != NIL && !compat_owns_relation(linitial_oid(tables), GetUserId()))
			return;
		relids = list_concat_unique_oid(relids, tables);
	}
	changelog_before_drop(relids);
}

/* The relations that use the access method. */
static List *
relations_using(Oid method)
{
	Relation pg_class = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(pg_class, InvalidOid, false, NULL, 0, NULL);
	List *with_method = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);

		if (form->relam == method)
			with_method = lappend_oid(with_method, form->oid);
	}
	systable_endscan(scan);
	table_close(pg_class, AccessShareLock);
	return with_method;
}

/* The storage is heap's already, so only the catalog changes. */
static void
convert_to_heap(Oid relid)
{
	Relation pg_class = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple;

	LockRelationOid(relid, AccessExclusiveLock);
	tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	if (HeapTupleIsValid(tuple))
	{
		((Form_pg_class) GETSTRUCT(tuple))->relam = HEAP_TABLE_AM_OID;
		CatalogTupleUpdate(pg_class, &tuple->t_self, tuple);
		deleteDependencyRecordsForClass(RelationRelationId, relid, AccessMethodRelationId,
										DEPENDENCY_NORMAL);
		CommandCounterIncrement();
	}
	table_close(pg_class, RowExclusiveLock);
}

/* Relations must outlive the extension, even under CASCADE. */
static void
before_drop_extension(void)
{
	ListCell *cell;

	if (!has_privs_of_role(GetUserId(), catalog_owner()))
		return;
	foreach(cell, relations_using(get_table_am_oid(ACCESS_METHOD_NAME, false)))
		convert_to_heap(lfirst_oid(cell));
}

void
table_before_drop(DropStmt *stmt)
{
	if (stmt->removeType == OBJECT_TABLE)
		before_drop_tables(stmt->objects);
	else if (stmt->removeType == OBJECT_EXTENSION &&
			 list_member(stmt->objects, makeString(EXTENSION_NAME)))
		before_drop_extension();
}
