/*
 * objects.c
 *		Finding the extension's own objects in the current database.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/extension.h"

/* The extension's OID once we have seen it; its schemas go when it does. */
static Oid known_extension = InvalidOid;

/* Have we seen that its SQL objects are those that this library expects? */
static bool version_matches = false;

static void
forget_extension(Datum arg, int cacheid, uint32 hashvalue)
{
	known_extension = InvalidOid;
	version_matches = false;
}

void
catalog_init(void)
{
	CacheRegisterSyscacheCallback(NAMESPACEOID, forget_extension, (Datum) 0);
}

/*
 * Is the extension complete in this database?  Hooks ask this first, and stand
 * aside if not.  Call it inside a live transaction.
 */
bool
catalog_is_installed(void)
{
	if (!OidIsValid(known_extension))
	{
		if (!OidIsValid(get_namespace_oid(STORE_SCHEMA, true)))
			return false;
		known_extension = get_extension_oid(EXTENSION_NAME, true);
	}
	return OidIsValid(known_extension) &&
		   !(creating_extension && CurrentExtensionObject == known_extension);
}

/* Fails unless the database has the library's version of the extension, or none. */
static void
check_version(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(EXTENSION_NAME));
	scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
	{
		bool isnull;
		char *version = TextDatumGetCString(heap_getattr(
			tuple, Anum_pg_extension_extversion, RelationGetDescr(extensions), &isnull));

		if (strcmp(version, EXTENSION_VERSION) != 0)
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("the loaded %s library is version %s, but this database has "
							"version %s of the extension",
							EXTENSION_NAME, EXTENSION_VERSION, version),
					 errhint("After installing a release, restart the server and run "
							 "ALTER EXTENSION %s UPDATE in each database.",
							 EXTENSION_NAME)));
		version_matches = true;
	}
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
}

/*
 * The schema of the private objects.  All use of them starts here, so this is
 * where a library of another version stops, before it can misread them.
 */
Oid
catalog_store_schema(void)
{
	if (!version_matches && !creating_extension && !IsBinaryUpgrade)
		check_version();
	return get_namespace_oid(STORE_SCHEMA, false);
}

/* The role that installed the extension, and owns its hidden tables. */
Oid
catalog_owner(void)
{
	HeapTuple tuple = SearchSysCache1(NAMESPACENAME, CStringGetDatum(STORE_SCHEMA));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for schema \"%s\"", STORE_SCHEMA);
	owner = ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner;
	ReleaseSysCache(tuple);
	return owner;
}

/* The function of this name in either of our schemas; it must not be overloaded. */
Oid
catalog_function(const char *name)
{
	Oid public_schema = get_namespace_oid(PUBLIC_SCHEMA, false);
	Oid store_schema = catalog_store_schema();
	CatCList *candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	Oid result = InvalidOid;

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (proc->pronamespace == public_schema || proc->pronamespace == store_schema)
			result = proc->oid;
	}
	ReleaseSysCacheList(candidates);

	if (!OidIsValid(result))
		elog(ERROR, "function \"%s\" of extension %s is missing", name, EXTENSION_NAME);
	return result;
}

/* What any object depends on, as a list of Form_pg_depend. */
List *
catalog_dependencies(Oid class, Oid object)
{
	Relation table = table_open(DependRelationId, AccessShareLock);
	List *dependencies = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(class));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	scan = systable_beginscan(table, DependDependerIndexId, true, NULL, lengthof(keys),
							  keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		dependencies = lappend(dependencies, GETSTRUCT(heap_copytuple(tuple)));
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return dependencies;
}
