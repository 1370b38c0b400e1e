/*
 * objects.c
 *		Finding the extension's own objects in the current database.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "utils/catcache.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "catalog/extension.h"

/* The extension's OID once we have seen it; its schemas go when it does. */
static Oid known_extension = InvalidOid;

static void
forget_extension(Datum arg, int cacheid, uint32 hashvalue)
{
	known_extension = InvalidOid;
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

Oid
catalog_store_schema(void)
{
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
