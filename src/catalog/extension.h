/*
 * extension.h
 *		The extension's own objects, and the options it adds to relations.
 *
 * (The server's header "catalog/catalog.h" takes the obvious name.)
 */
#ifndef PROTONBASE_EXTENSION_H
#define PROTONBASE_EXTENSION_H

#include "access/htup.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#define EXTENSION_NAME "protonbase_ivm"
#define PUBLIC_SCHEMA "protonbase"
#define STORE_SCHEMA "protonbase_store"

/* objects.c: finding the extension's objects */
extern void catalog_init(void);
extern bool catalog_is_installed(void);
extern Oid catalog_owner(void);
extern Oid catalog_store_schema(void);
extern Oid catalog_function(const char *name);

/* rows.c: reading its catalog tables; write them with CatalogTupleInsert() etc. */
extern Relation catalog_open(const char *name, LOCKMODE lockmode);
extern HeapTuple catalog_fetch(Relation table, Oid key, Snapshot snapshot);
extern List *catalog_fetch_all(Relation table, Snapshot snapshot);

/* store.c: hidden tables, for change logs and operator state */
extern Oid store_create_table(const char *name, TupleDesc columns);
extern void store_drop_table(Oid relid);
extern Oid store_create_index(Oid relid, const char *method, List *elements);

/* options.c: our entries in pg_class.reloptions */
typedef enum RefreshMode
{
	REFRESH_MODE_NONE, /* not ours: PostgreSQL's own behaviour */
	REFRESH_MODE_INCREMENTAL,
	REFRESH_MODE_AUTO,
	REFRESH_MODE_FULL
} RefreshMode;

typedef struct RelationOptions
{
	RefreshMode refresh_mode;
	int64 refresh_interval; /* microseconds, or -1 if not set */
	bool refresh_on_commit;
	char *refresh_settings;	 /* NULL if not set */
	int64 history_retention; /* microseconds, or -1 if not set */
} RelationOptions;

extern RelationOptions options_of(Oid relid);
extern RelationOptions options_parse(List *definitions, char relkind);
extern List *options_extract(List **definitions);
extern List *options_stored(Oid relid);
extern void options_store(Oid relid, List *definitions);
extern const char *refresh_mode_name(RefreshMode mode);

#endif
