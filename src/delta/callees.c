/*
 * callees.c
 *		The user's functions that a view may reach through those that it names.
 *
 * The server records what a parsed body, an aggregate or an operator calls.  Of a body
 * that is a string it knows nothing, so there we take every function that has one of
 * its words for a name.  One too many only costs a recomputation when it is replaced.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/extension.h"
#include "delta/detail.h"

static List *
add_callee(List *functions, Oid function)
{
	return function < FirstNormalObjectId ? functions :
											list_append_unique_oid(functions, function);
}

static List *
add_recorded(List *functions, Oid caller)
{
	ListCell *cell;

	foreach(cell, dependencies_of(ProcedureRelationId, caller))
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->refclassid == ProcedureRelationId)
			functions = add_callee(functions, dependency->refobjid);
		else if (dependency->refclassid == OperatorRelationId)
			functions = add_callee(functions, get_opcode(dependency->refobjid));
	}
	return functions;
}

static List *
add_named(List *functions, char *name)
{
	CatCList *candidates;

	truncate_identifier(name, (int) strlen(name), false);
	candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	for (int i = 0; i < candidates->n_members; i++)
		functions = add_callee(
			functions, ((Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple))->oid);
	ReleaseSysCacheList(candidates);
	return functions;
}

static bool
is_word_character(char c)
{
	return isalnum((unsigned char) c) || c == '_' || c == '$' || IS_HIGHBIT_SET(c);
}

/* Words count wherever they stand, since a string may be a query to execute. */
static List *
add_mentioned(List *functions, const char *body)
{
	while (*body != '\0')
	{
		int length = 0;

		if (*body == '"')
			functions = add_named(functions, pnstrdup(body + 1, strcspn(body + 1, "\"")));
		while (is_word_character(body[length]))
			length++;
		if (length > 0)
			functions =
				add_named(functions, downcase_identifier(body, length, false, false));
		body += Max(length, 1);
	}
	return functions;
}

/* The source of a function, or "" if that is only the name of a symbol. */
static const char *
source_of(Oid function)
{
	HeapTuple tuple = function_row(function);
	const char *source = "";
	Oid language;
	bool isnull;

	language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
	if (language != INTERNALlanguageId && language != ClanguageId)
		source = TextDatumGetCString(
			SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));
	ReleaseSysCache(tuple);
	return source;
}

/* The functions, followed by all that they may call, however indirectly. */
List *
with_callees(const List *callers)
{
	List *functions = list_copy(callers);

	for (int i = 0; i < list_length(functions); i++)
	{
		Oid caller = list_nth_oid(functions, i);

		functions = add_mentioned(add_recorded(functions, caller), source_of(caller));
	}
	return functions;
}
