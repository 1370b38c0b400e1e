/*
 * state.c
 *		Creating and loading the state tables of a plan.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_collation.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "delta/detail.h"

/* A table for values of a view's query.  With no "names", the columns are numbered. */
Oid
create_hidden_table(const char *name, TupleDesc columns, List *names)
{
	TupleDesc desc = CreateTemplateTupleDesc(columns->natts);
	Oid relid;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		AttrNumber attno = (AttrNumber) (i + 1);

		TupleDescInitEntry(desc, attno,
						   names ? list_nth(names, i) : psprintf("c%d", attno),
						   column->atttypid, column->atttypmod, 0);
		if (OidIsValid(column->attcollation))
			TupleDescInitEntryCollation(desc, attno, column->attcollation);
	}
	relid = store_create_table(name, desc);

	for (int i = 0; i < desc->natts; i++)
	{
		Oid type = getBaseType(TupleDescAttr(desc, i)->atttypid);

		if (type >= FirstNormalObjectId &&
			(type_is_range(type) || type_is_multirange(type)))
			store_skip_statistics(relid, (AttrNumber) (i + 1));
	}
	return relid;
}

/* A value of any length fits a hash index, though that takes just one column. */
static void
create_lookup_index(const Lookup *lookup)
{
	Stage *stage = lookup->scan->stage;
	List *elements = NIL;
	ListCell *cell;

	foreach(cell, lookup->attnos)
	{
		Form_pg_attribute column = TupleDescAttr(stage->desc, lfirst_int(cell) - 1);
		TypeCacheEntry *type = lookup_type_cache(
			column->atttypid, TYPECACHE_BTREE_OPFAMILY | TYPECACHE_HASH_PROC);
		IndexElem *element = makeNode(IndexElem);

		element->name = psprintf("c%d", lfirst_int(cell));
		if (column->attlen > 0 && OidIsValid(type->btree_opf) &&
			list_length(elements) < INDEX_MAX_KEYS)
			elements = lappend(elements, element);
		else if (elements == NIL && OidIsValid(type->hash_proc))
		{
			store_create_index(stage->relid, "hash", list_make1(element));
			return;
		}
	}
	if (elements != NIL)
		store_create_index(stage->relid, "btree", elements);
}

/* Each index made may serve other lookups, so ask again after it. */
static void
create_indexes(const ViewPlan *plan, const Stage *stage)
{
	List *tried = NIL;
	bool again = true;

	locator_ensure(stage->relid, stage->key);
	while (again)
	{
		ListCell *cell;

		again = false;
		foreach(cell, plan_missing_lookups(plan))
		{
			Lookup *lookup = lfirst(cell);

			if (!again && lookup->scan->stage == stage &&
				!list_member(tried, lookup->attnos))
			{
				tried = lappend(tried, lookup->attnos);
				create_lookup_index(lookup);
				again = true;
			}
		}
	}
}

/* Autovacuum would get to it, but the next stage's plan needs statistics now. */
static void
analyze(Oid relid)
{
	VacuumParams parameters = {.options = VACOPT_ANALYZE, .log_min_duration = -1};
	Oid user;
	int context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(catalog_owner(), context | SECURITY_LOCAL_USERID_CHANGE);
	analyze_rel(relid, NULL, &parameters, NIL, true, NULL);
	SetUserIdAndSecContext(user, context);
	CommandCounterIncrement();
}

/* Create, load and attach new state tables, and return their OIDs. */
List *
plan_create_state(ViewPlan *plan)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, plan->detail->stages)
		tables =
			lappend_oid(tables, create_hidden_table(psprintf("state_%u_%d", plan->view,
															 list_length(tables) + 1),
													((Stage *) lfirst(cell))->desc, NIL));
	plan_attach_state(plan, tables);
	foreach(cell, plan->detail->stages)
	{
		Stage *stage = lfirst(cell);

		stage_fill(stage);
		create_indexes(plan, stage);
		analyze(stage->relid);
	}
	plan_sweep_recalls(plan, false);
	return tables;
}

/* The tables must have been created for a plan with the same fingerprint.  Others may
 * follow. */
void
plan_attach_state(ViewPlan *plan, List *tables)
{
	ListCell *stage;
	ListCell *table;

	forboth(stage, plan->detail->stages, table, tables)
	{
		((Stage *) lfirst(stage))->relid = lfirst_oid(table);
		plan_cache_depend(plan, lfirst_oid(table));
		LockRelationOid(lfirst_oid(table), AccessShareLock);
	}
}

void
plan_recompute_state(ViewPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->detail->stages)
		stage_recompute(lfirst(cell));
	plan_sweep_recalls(plan, false);
}
