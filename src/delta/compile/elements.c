/*
 * elements.c
 *		How much of an ordered aggregate's result a query looks at.
 *
 *		(array_agg(x ORDER BY y))[2]					also a slice
 *		json_agg(x ORDER BY y) -> 1						also ->>, jsonb, and its
 * subscripts split_part(string_agg(x, ',' ORDER BY y), ',', 2)
 *
 * If every use is of such a kind, the aggregate of a group's first few rows serves as
 * well as that of all.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "delta/compile/compile.h"

/* Each change reads so many rows, so more would be no gain on small groups. */
#define MAX_ELEMENTS 1000

typedef struct Uses
{
	const Aggref *call;
	int wanted;
} Uses;

/* The value of a constant integer from 0 to MAX_ELEMENTS; else -1. */
static int
small_constant(Node *expr)
{
	Const *value = (Const *) eval_const_expressions(NULL, expr);

	if (value == NULL || !IsA(value, Const) || value->consttype != INT4OID ||
		value->constisnull || DatumGetUInt32(value->constvalue) > MAX_ELEMENTS)
		return -1;
	return DatumGetInt32(value->constvalue);
}

static bool
is_delimiter_of(const Aggref *call, Node *expr)
{
	Const *delimiter = (Const *) expr;

	/* Under other collations, a delimiter may match text of any length. */
	return IsA(expr, Const) && !delimiter->constisnull &&
		   TextDatumGetCString(delimiter->constvalue)[0] != '\0' &&
		   equal(expr, lsecond_node(TargetEntry, call->args)->expr) &&
		   OidIsValid(call->aggcollid) && get_collation_isdeterministic(call->aggcollid);
}

/* If the node takes a part of the call's result, how many rows decide it; else 0. */
static int
rows_behind(Node *node, const Aggref *call)
{
	Oid function = InvalidOid;
	List *arguments = NIL;

	if (IsA(node, SubscriptingRef))
	{
		SubscriptingRef *subscript = (SubscriptingRef *) node;

		if (!equal(subscript->refexpr, call) || subscript->refassgnexpr != NULL ||
			call->aggfnoid == F_STRING_AGG_TEXT_TEXT)
			return 0;
		return small_constant(linitial(subscript->refupperindexpr)) +
			   (call->aggfnoid == F_JSONB_AGG);
	}
	if (IsA(node, OpExpr))
	{
		function = get_opcode(((OpExpr *) node)->opno);
		arguments = ((OpExpr *) node)->args;
	}
	else if (IsA(node, FuncExpr))
	{
		function = ((FuncExpr *) node)->funcid;
		arguments = ((FuncExpr *) node)->args;
	}
	if (arguments == NIL || !equal(linitial(arguments), call))
		return 0;
	if (function == F_JSON_ARRAY_ELEMENT || function == F_JSON_ARRAY_ELEMENT_TEXT ||
		function == F_JSONB_ARRAY_ELEMENT || function == F_JSONB_ARRAY_ELEMENT_TEXT)
		return small_constant(lsecond(arguments)) + 1;

	/* One row more, so that the delimiter after the field is there too. */
	if (function == F_SPLIT_PART && is_delimiter_of(call, lsecond(arguments)))
		return small_constant(lthird(arguments)) + 1;
	return 0;
}

/* Stops at a use that needs all rows.  One within a subquery counts as that. */
static bool
needs_all(Node *node, Uses *uses)
{
	int rows;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, needs_all, uses, 0);
	if (IsA(node, Aggref) &&
		(((Aggref *) node)->agglevelsup > 0 || equal(node, uses->call)))
		return true;
	rows = rows_behind(node, uses->call);
	uses->wanted = Max(uses->wanted, rows);
	if (rows <= 0)
		return expression_tree_walker(node, needs_all, uses);
	return IsA(node, SubscriptingRef) &&
		   (needs_all((Node *) ((SubscriptingRef *) node)->reflowerindexpr, uses) ||
			needs_all((Node *) ((SubscriptingRef *) node)->refupperindexpr, uses));
}

int
elements_wanted(Query *query, Node *term)
{
	Uses uses = {(Aggref *) term, ALL_ELEMENTS};

	if (!IsA(term, Aggref) || uses.call->aggorder == NIL ||
		(uses.call->aggfnoid != F_ARRAY_AGG_ANYNONARRAY &&
		 uses.call->aggfnoid != F_JSON_AGG && uses.call->aggfnoid != F_JSONB_AGG &&
		 uses.call->aggfnoid != F_STRING_AGG_TEXT_TEXT))
		return ALL_ELEMENTS;
	return needs_all((Node *) list_make2(query->targetList, query->havingQual), &uses) ?
			   ALL_ELEMENTS :
			   uses.wanted;
}
