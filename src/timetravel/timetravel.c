/*
 * timetravel.c
 *		Settings and hooks of time travel.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "timetravel/internal.h"

void
timetravel_init(void)
{
	syntax_init();
}

Oid
as_of_relation(const FuncExpr *call)
{
	if (!call->funcretset || call->funcid < FirstNormalObjectId ||
		list_length(call->args) != 2 ||
		strcmp(get_func_name(call->funcid), "as_of") != 0 ||
		get_func_namespace(call->funcid) != get_namespace_oid(PUBLIC_SCHEMA, true))
		return InvalidOid;
	return get_typ_typrelid(call->funcresulttype);
}
