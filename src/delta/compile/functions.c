/*
 * functions.c
 *		What a function's result depends on, beyond its arguments.
 *
 * STABLE covers two things.  Some built-in functions only read settings such as
 * TimeZone, which a view can fix.  The rest may read tables or the session, and we
 * would not see those change.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/extension.h"
#include "delta/compile/compile.h"

/* Built-in stable functions whose names begin like this read only settings... */
static const char *const formatting_names[] = {
	"anytextcat", "array_in",	 "array_out", "array_to_string", "concat",
	"convert",	  "domain_in",	 "enum_",	  "format",			 "json",
	"length",	  "multirange_", "quote_",	  "range_",			 "record_",
	"textanycat", "time_in",	 "timetz_in", "to_char",		 "to_number",
	"ts_match",	  "ts_headline", "xml"};

/* ...and so do those that take or return one of these types... */
static const Oid formatted_types[] = {DATEOID,	   TIMESTAMPOID, TIMESTAMPTZOID,
									  INTERVALOID, MONEYOID,	 TSVECTOROID,
									  TSQUERYOID,  JSONOID,		 JSONBOID};

/* ...except these. */
static bool
is_exception(Form_pg_proc proc)
{
	const char *name = NameStr(proc->proname);

	return strncmp(name, "pg_", 3) == 0 || proc->oid == F_FORMAT_TYPE ||
		   (proc->pronargs == 0 && strncmp(name, "json", 4) != 0) ||
		   (proc->pronargs == 1 && strcmp(name, "age") == 0);
}

static bool
takes_or_returns(Form_pg_proc proc, Oid type)
{
	for (int i = 0; i < proc->pronargs; i++)
		if (proc->proargtypes.values[i] == type)
			return true;
	return proc->prorettype == type;
}

static bool
reads_only_settings(Form_pg_proc proc)
{
	if (proc->oid >= FirstUnpinnedObjectId || is_exception(proc))
		return false;
	for (size_t i = 0; i < lengthof(formatting_names); i++)
		if (strncmp(NameStr(proc->proname), formatting_names[i],
					strlen(formatting_names[i])) == 0)
			return true;
	for (size_t i = 0; i < lengthof(formatted_types); i++)
		if (takes_or_returns(proc, formatted_types[i]))
			return true;
	return false;
}

/* May it use a text search configuration?  Some that do are marked immutable. */
bool
function_searches_text(Oid function)
{
	HeapTuple tuple = function_row(function);
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(tuple);
	bool result = function == F_TS_MATCH_TT || takes_or_returns(proc, TSVECTOROID) ||
				  takes_or_returns(proc, TSQUERYOID) ||
				  takes_or_returns(proc, REGDICTIONARYOID);

	ReleaseSysCache(tuple);
	return result;
}

/* The functions that compute an aggregate; NIL for any other kind of function. */
List *
aggregate_functions(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Form_pg_aggregate form;
	List *functions;

	if (!HeapTupleIsValid(tuple))
		return NIL;
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	functions = list_make1_oid(form->aggtransfn);
	if (OidIsValid(form->aggfinalfn))
		functions = lappend_oid(functions, form->aggfinalfn);
	ReleaseSysCache(tuple);
	return functions;
}

/* An aggregate is always marked immutable, whatever it is made of. */
static FunctionClass
aggregate_class(Oid aggregate)
{
	FunctionClass result = FUNCTION_PURE;
	ListCell *cell;

	foreach(cell, aggregate_functions(aggregate))
		result = Max(result, function_class(lfirst_oid(cell)));
	return result;
}

FunctionClass
function_class(Oid function)
{
	HeapTuple tuple = function_row(function);
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(tuple);
	FunctionClass result = FUNCTION_PURE;

	if (proc->prokind == PROKIND_AGGREGATE)
		result = aggregate_class(function);
	else if (proc->provolatile == PROVOLATILE_VOLATILE)
		result = FUNCTION_VOLATILE;
	else if (proc->provolatile == PROVOLATILE_STABLE)
		result =
			reads_only_settings(proc) ? FUNCTION_READS_SETTINGS : FUNCTION_READS_STATE;
	else if (function == F_FLOAT4OUT || function == F_FLOAT8OUT || function == F_BYTEAOUT)
		result = FUNCTION_READS_SETTINGS; /* despite their marking */
	ReleaseSysCache(tuple);
	return result;
}

static bool
add_defaults(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, add_defaults, context, 0);
	if (IsA(node, FuncExpr))
	{
		FuncExpr *call = (FuncExpr *) node;
		HeapTuple tuple = function_row(call->funcid);

		call->args =
			expand_function_arguments(call->args, false, call->funcresulttype, tuple);
		ReleaseSysCache(tuple);
	}
	return expression_tree_walker(node, add_defaults, context);
}

/* Left to the planner, a DEFAULT now() or DEFAULT random() would escape our notice. */
void
expand_default_arguments(Query *query)
{
	add_defaults((Node *) query, NULL);
}
