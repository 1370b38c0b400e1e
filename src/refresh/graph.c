/*
 * graph.c
 *		Which views read which.
 *
 * The answers come from pg_depend, so they take no lock on any view or table and need
 * no plan.  A materialized view without a refresh_mode counts as a table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "refresh/pipeline.h"

/* Add the relations that a view's query names; time travel names them by row type. */
static List *
add_named_relations(List *relids, Oid view)
{
	Oid rule = GetSysCacheOid2(RULERELNAME, Anum_pg_rewrite_oid, ObjectIdGetDatum(view),
							   CStringGetDatum(ViewSelectRuleName));
	ListCell *cell;

	foreach(cell, dependencies_of(RewriteRelationId, rule))
	{
		Form_pg_depend depend = lfirst(cell);

		if (depend->refclassid == RelationRelationId)
			relids = list_append_unique_oid(relids, depend->refobjid);
		else if (depend->refclassid == TypeRelationId &&
				 is_managed(get_typ_typrelid(depend->refobjid)))
			relids = list_append_unique_oid(relids, get_typ_typrelid(depend->refobjid));
	}
	return relids;
}

/* What a view reads, directly or through plain views, which are listed too. */
List *
graph_sources(Oid view)
{
	List *relids = list_make1_oid(view);

	for (int i = 0; i < list_length(relids); i++)
		if (i == 0 || get_rel_relkind(list_nth_oid(relids, i)) == RELKIND_VIEW)
			relids = add_named_relations(relids, list_nth_oid(relids, i));
	return list_delete_first(relids);
}

/* The views of ours among those. */
List *
graph_upstream(Oid view)
{
	List *views = graph_sources(view);
	ListCell *cell;

	foreach(cell, views)
		if (!is_managed(lfirst_oid(cell)))
			views = foreach_delete_current(views, cell);
	list_sort(views, list_oid_cmp);
	return views;
}

typedef struct Walk
{
	Oid role;	/* if valid, stop at views that it may not refresh */
	List *seen; /* CREATE OR REPLACE VIEW can close a cycle */
	List *order;
} Walk;

static void
visit(Walk *walk, Oid view)
{
	ListCell *cell;

	check_stack_depth();
	if (list_member_oid(walk->seen, view))
		return;
	walk->seen = lappend_oid(walk->seen, view);
	foreach(cell, graph_upstream(view))
		if (!OidIsValid(walk->role) || role_may_refresh(walk->role, lfirst_oid(cell)))
			visit(walk, lfirst_oid(cell));
	walk->order = lappend_oid(walk->order, view);
}

/* The view and all that is upstream of it, each after those that it reads. */
List *
graph_closure(Oid view)
{
	Walk walk = {InvalidOid};

	visit(&walk, view);
	return walk.order;
}

/* The same, as far as the view's owner could refresh them by hand. */
List *
graph_owners_closure(Oid view)
{
	Walk walk = {class_of(view).relowner};

	visit(&walk, view);
	return walk.order;
}

/* Just these views, each after those that it reads. */
List *
graph_order(const List *views)
{
	Walk walk = {InvalidOid};
	ListCell *cell;

	foreach(cell, views)
		visit(&walk, lfirst_oid(cell));
	foreach(cell, walk.order)
		if (!list_member_oid(views, lfirst_oid(cell)))
			walk.order = foreach_delete_current(walk.order, cell);
	return walk.order;
}
