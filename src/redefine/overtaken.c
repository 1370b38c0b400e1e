/*
 * overtaken.c
 *		Stopping a call of a function whose parsed body is older than a view's columns.
 *
 * The server reads such a body first, and only then locks the relations in it.  If it has
 * to wait for the commit that renumbers a view's columns, it goes on with the old
 * numbers, and would read the wrong column.  No lock keeps a function from being called.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/plancat.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "redefine/internal.h"

static get_relation_info_hook_type next_relation_info = NULL;

/* The start of the latest statement during which we learned that a function has changed.
 */
static TimestampTz functions_changed = 0;

static void
note_function_change(Datum arg, int cache, uint32 hash)
{
	functions_changed = GetCurrentStatementStartTimestamp();
}

/*
 * Has the view lost a column since the query was parsed?  Names that
 * users have swapped look the same, so ask only if a function has just changed.
 */
static bool
is_renumbered(const RangeTblEntry *entry, const RelOptInfo *rel)
{
	int aliases = entry->alias != NULL ? list_length(entry->alias->colnames) : 0;

	if (list_length(entry->eref->colnames) > rel->max_attr)
		return true;
	for (int i = aliases; i < list_length(entry->eref->colnames); i++)
	{
		AttrNumber attnum =
			get_attnum(entry->relid, strVal(list_nth(entry->eref->colnames, i)));

		if (attnum > 0 && attnum <= i)
			return true;
	}
	return false;
}

static void
check_relation(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel)
{
	if (functions_changed == GetCurrentStatementStartTimestamp() &&
		root->simple_rte_array[rel->relid]->relkind == RELKIND_MATVIEW &&
		is_renumbered(root->simple_rte_array[rel->relid], rel))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("materialized view \"%s\" lost a column while a function "
							   "was waiting to read it",
							   get_rel_name(relid)),
						errhint("Retry the transaction.")));
	if (next_relation_info != NULL)
		next_relation_info(root, relid, is_parent, rel);
}

void
overtaken_init(void)
{
	on_catalog_change(PROCOID, note_function_change);
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = check_relation;
}
