/*
 * argument.c
 *		Refusing a null where an SQL function needs a value.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/argument.h"

static void
refuse_null(FunctionCallInfo fcinfo, int argument, const char *name, const char *hint)
{
	if (PG_ARGISNULL(argument))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("argument \"%s\" must not be null", name), errhint("%s", hint)));
}

void
require_argument(FunctionCallInfo fcinfo, int argument, const char *name)
{
	refuse_null(fcinfo, argument, name,
				"Give it a value, or leave it out if it has a default.");
}

char *
text_argument(FunctionCallInfo fcinfo, int argument, const char *name)
{
	require_argument(fcinfo, argument, name);
	return text_to_cstring(PG_GETARG_TEXT_PP(argument));
}

bool
bool_argument(FunctionCallInfo fcinfo, int argument, const char *name)
{
	require_argument(fcinfo, argument, name);
	return PG_GETARG_BOOL(argument);
}

Oid
relation_argument(FunctionCallInfo fcinfo, int argument, const char *name)
{
	refuse_null(fcinfo, argument, name,
				"Name a relation. to_regclass() gives null for one that does not exist.");
	return PG_GETARG_OID(argument);
}

void
point_into_argument(void *sql)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(sql);
	}
}
