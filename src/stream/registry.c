/*
 * registry.c
 *		The catalog of streams, from which one goes when its relation does.
 *
 * A stream is a definition, which pg_dump keeps, and a cursor, which it cannot.
 * So a restored stream is there to tell its consumer that changes were lost.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "catalog/extension.h"
#include "stream/internal.h"
#include "stream/stream.h"

/* The rows of protonbase.stream_definitions and protonbase_store.stream_cursors */
typedef struct DefinitionRow
{
	NameData name;
	Oid relid;
	NameData mode;
} DefinitionRow;

typedef struct CursorRow
{
	NameData name;
	Oid reader;
	Oid owner;
	TimestampTz read_until;
	FullTransactionId began_in;
} CursorRow;

static object_access_hook_type next_object_access;

/* InvalidOid once DROP EXTENSION has taken the table. */
static Oid
definitions_table(void)
{
	return get_relname_relid("stream_definitions",
							 get_namespace_oid(PUBLIC_SCHEMA, true));
}

static Oid
cursors_table(void)
{
	return get_relname_relid("stream_cursors", catalog_store_schema());
}

/* A copy of the latest row of either table with this name, or NULL. */
static HeapTuple
fetch_row(Oid relid, const char *name)
{
	Relation table = table_open(relid, AccessShareLock);
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum(name));
	list_free(RelationGetIndexList(table)); /* sets rd_pkindex */
	scan = systable_beginscan(table, table->rd_pkindex, true, latest, 1, &key);
	row = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	UnregisterSnapshot(latest);
	table_close(table, AccessShareLock);
	return row;
}

/* Make "values" the row with this name; with NULL, delete it. */
static void
put_row(Oid relid, const NameData *name, Datum *values)
{
	HeapTuple old = fetch_row(relid, NameStr(*name));
	Relation table = table_open(relid, RowExclusiveLock);
	bool *nulls = palloc0(RelationGetNumberOfAttributes(table) * sizeof(bool));

	if (old && values)
		CatalogTupleUpdate(table, &old->t_self,
						   heap_form_tuple(RelationGetDescr(table), values, nulls));
	else if (values)
		CatalogTupleInsert(table,
						   heap_form_tuple(RelationGetDescr(table), values, nulls));
	else if (old)
		CatalogTupleDelete(table, &old->t_self);
	table_close(table, RowExclusiveLock);
	CommandCounterIncrement();
}

void
stream_lock(const char *name)
{
	LockDatabaseObject(definitions_table(),
					   hash_bytes((const unsigned char *) name, strlen(name)), 0,
					   ExclusiveLock);
}

Stream *
stream_find(const char *name)
{
	HeapTuple tuple =
		strlen(name) < NAMEDATALEN ? fetch_row(definitions_table(), name) : NULL;
	DefinitionRow *definition;
	CursorRow *cursor;
	Stream *stream;

	if (tuple == NULL)
		return NULL;
	definition = (DefinitionRow *) GETSTRUCT(tuple);
	stream = palloc(sizeof(Stream));
	*stream = (Stream){definition->name, definition->relid, definition->mode};

	if ((tuple = fetch_row(cursors_table(), name)) == NULL)
		return stream;
	cursor = (CursorRow *) GETSTRUCT(tuple);
	stream->owner = cursor->owner;
	stream->read_until = cursor->read_until;
	stream->began_in = cursor->began_in;

	/* When OIDs have wrapped around, a view may have taken this reader over. */
	if (get_rel_relkind(cursor->reader) != RELKIND_MATVIEW)
		stream->reader = cursor->reader;
	return stream;
}

void
stream_insert(const Stream *stream)
{
	Datum values[] = {NameGetDatum(&stream->name), ObjectIdGetDatum(stream->relid),
					  NameGetDatum(&stream->mode)};

	put_row(definitions_table(), &stream->name, values);
	stream_update(stream);
}

void
stream_update(const Stream *stream)
{
	Datum values[] = {NameGetDatum(&stream->name), ObjectIdGetDatum(stream->reader),
					  ObjectIdGetDatum(stream->owner),
					  TimestampTzGetDatum(stream->read_until),
					  FullTransactionIdGetDatum(stream->began_in)};

	put_row(cursors_table(), &stream->name, values);
}

void
stream_delete(const Stream *stream)
{
	put_row(definitions_table(), &stream->name, NULL);
	put_row(cursors_table(), &stream->name, NULL);
	if (OidIsValid(stream->reader))
		reader_forget(stream->reader);
}

/* Whoever changes a stream has its relation locked, and so is out of our way. */
static void
delete_streams_of(Oid relid)
{
	Relation table = table_open(definitions_table(), AccessShareLock);
	List *definitions = catalog_fetch_all(table, NULL);
	ListCell *cell;

	table_close(table, AccessShareLock);
	foreach(cell, definitions)
	{
		DefinitionRow *definition = (DefinitionRow *) GETSTRUCT((HeapTuple) lfirst(cell));

		if (definition->relid == relid)
			stream_delete(stream_find(NameStr(definition->name)));
	}
}

static bool
can_have_streams(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ||
			kind == RELKIND_MATVIEW) &&
		   get_rel_persistence(relid) != RELPERSISTENCE_TEMP && catalog_is_installed() &&
		   get_rel_namespace(relid) != catalog_store_schema() &&
		   relid != definitions_table() && OidIsValid(definitions_table()) &&
		   OidIsValid(cursors_table());
}

static void
object_access(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	if (next_object_access)
		next_object_access(access, class, object, column, arg);
	if (access == OAT_DROP && class == RelationRelationId && column == 0 &&
		can_have_streams(object))
		delete_streams_of(object);
}

void
stream_init(void)
{
	next_object_access = object_access_hook;
	object_access_hook = object_access;
}
