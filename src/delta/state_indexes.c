/*
 * state_indexes.c
 *		The indexes through which other steps look up the rows of a stage.
 *
 * We make these ourselves, so they must take any value that the query can give.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "delta/advice.h"

static bool
is_short(const Search *search)
{
	return get_typlen(exprType(search->key)) > 0 && search_method(search) == BTREE_AM_OID;
}

/* A hash index takes a value of any length.  GiST keeps only the box around a shape. */
bool
state_can_index(const Search *search)
{
	Oid type = getBaseType(exprType(search->key));

	if (!IsA(search->key, Var) || (OidIsValid(search->collation) &&
								   search->collation != exprCollation(search->key)))
		return false;
	switch (search->kind)
	{
		case SEARCH_EQUAL:
			return is_short(search) || OidIsValid(GetDefaultOpClass(type, HASH_AM_OID));
		case SEARCH_RANGE:
			return is_short(search);
		case SEARCH_OPERATOR:
			return type < FirstNormalObjectId && type_is_range(type) &&
				   get_typlen(get_range_subtype(type)) > 0;
		case SEARCH_FUNCTION:
			return true;
	}
	pg_unreachable();
}

static IndexElem *
element_for(const Search *search)
{
	IndexElem *element = makeNode(IndexElem);

	element->name = psprintf("c%d", castNode(Var, search->key)->varattno);
	return element;
}

/* What is left of a lookup for one index of ours, and the method of that. */
static const char *
narrow_lookup(Lookup *lookup)
{
	List *equal = NIL;
	ListCell *cell;

	foreach(cell, lookup->equal)
		if (is_short(lfirst(cell)) && list_length(equal) < INDEX_MAX_KEYS - 1)
			equal = lappend(equal, lfirst(cell));
	if (lookup->equal == NIL && lookup->others != NIL)
	{
		lookup->last = NIL;
		return "gist";
	}
	lookup->others = NIL;
	if (lookup->equal != NIL && !is_short(linitial(lookup->equal)))
	{
		lookup->equal = list_make1(linitial(lookup->equal));
		lookup->last = NIL;
		return "hash";
	}
	lookup->equal = equal;
	return "btree";
}

/* The table has no statistics yet, so only a range is worth a second index. */
static bool
lacks_index(const Lookup *lookup, Oid relid)
{
	bool helped;

	return lookup_missing_indexes(lookup, relid, NIL, &helped) != NIL &&
		   (!helped || lookup->last != NIL);
}

void
create_lookup_indexes(const Evaluation *eval, const Stage *stage)
{
	Oid relid = stage_relid(stage, eval->state_tables);
	ListCell *cell;

	foreach(cell, plan_lookups(eval->plan))
	{
		Lookup *lookup = lfirst(cell);
		List *elements = NIL;
		const char *method;
		ListCell *search;

		if (lookup->scan == NULL || lookup->scan->stage != stage ||
			lookup->purpose.is_rare || !lacks_index(lookup, relid))
			continue;
		method = narrow_lookup(lookup);
		if (!lacks_index(lookup, relid))
			continue;
		foreach(search,
				list_concat_copy(
					lookup->equal,
					list_copy_head(lookup->others ? lookup->others : lookup->last, 1)))
			elements = lappend(elements, element_for(lfirst(search)));
		store_create_index(relid, method, elements);
	}
}
