/*
 * index.c
 *		The indexes of a log: by transaction, and by its relation's primary key.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_index.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "changelog/internal.h"

static void
create_index(Oid log, List *attnums)
{
	List *elements = NIL;
	ListCell *cell;

	foreach(cell, attnums)
	{
		IndexElem *element = makeNode(IndexElem);

		element->name = get_attname(log, lfirst_int(cell), false);
		elements = lappend(elements, element);
	}
	store_create_index(log, "btree", elements);
}

/* The key columns of an index plus "shift"; NIL unless "primary" is false or it is. */
static List *
index_columns(Oid index, bool primary, int shift)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	List *attnums = NIL;
	Form_pg_index form;

	if (!HeapTupleIsValid(tuple))
		return NIL;
	form = (Form_pg_index) GETSTRUCT(tuple);

	/* A key WITHOUT OVERLAPS is an exclusion constraint, and needs no btree. */
	if (!primary || (form->indisprimary && !form->indisexclusion))
		for (int i = 0; i < form->indnkeyatts; i++)
			attnums = lappend_int(attnums, form->indkey.values[i] + shift);
	ReleaseSysCache(tuple);
	return attnums;
}

static bool
is_on_xid(Oid index)
{
	return list_member_int(index_columns(index, false, 0), LOG_COMMAND);
}

/* REINDEX CONCURRENTLY replaces an index, and if it fails leaves an invalid copy. */
static Oid
find_index(Relation log, bool on_xid)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(log))
		if (is_on_xid(lfirst_oid(cell)) == on_xid && get_index_isvalid(lfirst_oid(cell)))
			return lfirst_oid(cell);
	return InvalidOid;
}

Oid
log_xid_index(Relation log)
{
	return find_index(log, true);
}

/* InvalidOid if the relation has no primary key. */
Oid
log_key_index(Relation log)
{
	return find_index(log, false);
}

/* Index the log on the relation's primary key and then xid, and on no former key. */
void
log_index_key(Oid relid, Oid log)
{
	Relation table = table_open(relid, AccessShareLock);
	List *key = NIL;
	ListCell *cell;
	List *indexes;
	Oid index;

	foreach(cell, RelationGetIndexList(table))
		key = list_concat(key, index_columns(lfirst_oid(cell), true, LOG_HEADER));
	table_close(table, NoLock);
	if (key != NIL)
		key = lappend_int(list_truncate(key, INDEX_MAX_KEYS - 1), LOG_XID);

	table = table_open(log, AccessShareLock);
	indexes = RelationGetIndexList(table);
	index = log_key_index(table);
	table_close(table, NoLock);

	if (equal(key, index_columns(index, false, 0)))
		return;
	foreach(cell, indexes)
		if (!is_on_xid(lfirst_oid(cell)))
			drop_object(RelationRelationId, lfirst_oid(cell), 0);
	if (key == NIL)
		return;
	if (log_of(relid).table == log)
		log_unpack_for_key(relid, list_delete_last(list_copy(key)));
	create_index(log, key);
}

/* Drop the indexes that have this column; log_index_key() makes what is needed. */
void
log_unindex_column(Oid log, AttrNumber attnum)
{
	Relation table = table_open(log, AccessShareLock);
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	table_close(table, NoLock);
	foreach(cell, indexes)
		if (list_member_int(index_columns(lfirst_oid(cell), false, 0), attnum))
			drop_object(RelationRelationId, lfirst_oid(cell), 0);
}

void
log_create_indexes(Oid relid, Oid log)
{
	create_index(log, list_make2_int(LOG_XID, LOG_COMMAND));
	log_index_key(relid, log);
}

List *
changelog_key(Relation relation)
{
	Relation table = log_open(RelationGetRelid(relation), AccessShareLock);
	List *key;

	if (table == NULL)
		return NIL;
	key = index_columns(log_key_index(table), false, -LOG_HEADER);
	table_close(table, NoLock);
	return list_delete_last(key);
}
