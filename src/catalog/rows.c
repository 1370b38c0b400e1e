/*
 * rows.c
 *		Reading the extension's catalog tables.
 *
 * They are read and written below SQL, as the server does with its own, so no
 * privilege, search_path or trigger comes into play.  A NULL snapshot means the
 * latest committed rows plus our own, whatever the isolation level.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"

Relation
catalog_open(const char *name, LOCKMODE lockmode)
{
	Oid relid = get_relname_relid(name, catalog_store_schema());

	if (!OidIsValid(relid))
		elog(ERROR, "table \"%s\" of extension %s is missing", name, EXTENSION_NAME);
	return table_open(relid, lockmode);
}

static List *
fetch_rows(Relation table, Oid index, ScanKey key, Snapshot snapshot)
{
	Snapshot registered = RegisterSnapshot(snapshot ? snapshot : GetLatestSnapshot());
	SysScanDesc scan =
		systable_beginscan(table, index, key != NULL, registered, key ? 1 : 0, key);
	List *rows = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	UnregisterSnapshot(registered);
	return rows;
}

/* A copy of the row whose primary key, an OID in column one, is "key"; or NULL. */
HeapTuple
catalog_fetch(Relation table, Oid key, Snapshot snapshot)
{
	ScanKeyData scankey;
	List *rows;

	ScanKeyInit(&scankey, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
	list_free(RelationGetIndexList(table)); /* sets rd_pkindex */
	rows = fetch_rows(table, table->rd_pkindex, &scankey, snapshot);
	return rows ? linitial(rows) : NULL;
}

/* Copies of all rows. */
List *
catalog_fetch_all(Relation table, Snapshot snapshot)
{
	return fetch_rows(table, InvalidOid, NULL, snapshot);
}
