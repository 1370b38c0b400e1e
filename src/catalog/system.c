/*
 * system.c
 *		Lookups in the server's catalogs that lsyscache.c does not offer.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_depend.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "catalog/extension.h"

/* A copy of the relation's pg_class row, all zero if it is gone.  Takes no lock. */
FormData_pg_class
class_of(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	FormData_pg_class form = {0};

	if (HeapTupleIsValid(tuple))
	{
		memcpy(&form, GETSTRUCT(tuple), CLASS_TUPLE_SIZE);
		ReleaseSysCache(tuple);
	}
	return form;
}

/* The function's pg_proc row, for the caller to ReleaseSysCache(). */
HeapTuple
function_row(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	return tuple;
}

/* What any object depends on, as a list of Form_pg_depend. */
List *
dependencies_of(Oid class, Oid object)
{
	ScanKeyData keys[2];
	List *rows;
	ListCell *cell;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(class));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	rows = catalog_select(DependRelationId, DependDependerIndexId, keys, lengthof(keys),
						  NULL);
	foreach(cell, rows)
		lfirst(cell) = ROW_OF(FormData_pg_depend, lfirst(cell));
	return rows;
}
