/*
 * registry.c
 *		The catalog of streams, from which one goes when its relation does.
 *
 * A stream is a definition, which pg_dump keeps, and a cursor, which it cannot.
 * So a restored stream is there to tell its consumer that changes were lost.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "common/hashfn.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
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

/* The latest row of either table with this name, or NULL. */
static HeapTuple
fetch_row(Oid table, const char *name)
{
	ScanKeyData key;
	List *rows;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum(name));
	rows = catalog_select(table, catalog_primary_key(table), &key, 1, NULL);
	return rows ? linitial(rows) : NULL;
}

/* Make "values" the row with this name; with NULL, delete it. */
static void
put_row(Oid table, const NameData *name, Datum *values)
{
	HeapTuple old = fetch_row(table, NameStr(*name));

	if (values != NULL)
		catalog_put(table, old, values, NULL);
	else
		catalog_delete(old);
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
	definition = ROW_OF(DefinitionRow, tuple);
	stream = palloc(sizeof(Stream));
	*stream = (Stream){definition->name, definition->relid, definition->mode};

	if ((tuple = fetch_row(cursors_table(), name)) == NULL)
		return stream;
	cursor = ROW_OF(CursorRow, tuple);
	stream->owner = cursor->owner;
	stream->read_until = cursor->read_until;
	stream->began_in = cursor->began_in;

	/* When OIDs have wrapped around, a view may have taken this reader over. */
	if (get_rel_relkind(cursor->reader) != RELKIND_MATVIEW)
		stream->reader = cursor->reader;
	return stream;
}

Stream *
stream_acquire(const char *name)
{
	Stream *stream;
	Oid locked = InvalidOid;

	/* While we wait, it may be dropped and created on another relation. */
	while ((stream = stream_find(name)) != NULL && stream->relid != locked)
	{
		locked = stream->relid;
		LockRelationOid(locked, AccessShareLock);
		stream_lock(name);
	}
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

/* Whoever changes a stream has its relation locked, and so is out of our way. */
void
streams_before_drop(Oid relid)
{
	ListCell *cell;

	if (!can_have_streams(relid))
		return;
	foreach(cell, catalog_fetch_all(definitions_table(), NULL))
	{
		DefinitionRow *definition = ROW_OF(DefinitionRow, lfirst(cell));

		if (definition->relid == relid)
			stream_delete(stream_find(NameStr(definition->name)));
	}
}

void
streams_disown(Oid owner, Oid heir)
{
	ListCell *cell;

	foreach(cell, catalog_fetch_all(cursors_table(), NULL))
	{
		CursorRow *cursor = ROW_OF(CursorRow, lfirst(cell));
		Stream *stream =
			cursor->owner == owner ? stream_acquire(NameStr(cursor->name)) : NULL;

		if (stream == NULL || stream->owner != owner)
			continue;
		stream->owner = heir;
		if (OidIsValid(heir))
			stream_update(stream);
		else
			stream_delete(stream);
	}
}
