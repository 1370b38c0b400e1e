/*
 * indexes.c
 *		Which indexes a plan would look rows up through, and which of them are missing.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "delta/detail.h"

/* Add the table columns that a column of an operator passes on, grouped by scan. */
static List *
add_origins(List *lookups, DeltaOp *op, int attno, bool for_join)
{
	TableScan *scan = operator_as_scan(op);
	Lookup *lookup = NULL;
	ListCell *cell;

	if (scan == NULL)
	{
		Var *var = expr_as_column(list_nth(op->columns, attno - 1));

		if (var == NULL || (operator_is_lateral(op) && var->varno == SECOND))
			return lookups;
		foreach(cell, operator_is_union(op) ?
						  op->inputs :
						  list_make1(operator_input(op, var->varno - 1)))
			lookups = add_origins(lookups, lfirst(cell), var->varattno, for_join);
		return lookups;
	}

	foreach(cell, lookups)
		if (((Lookup *) lfirst(cell))->scan == scan)
			lookup = lfirst(cell);
	if (lookup == NULL)
	{
		lookup = palloc(sizeof(Lookup));
		*lookup = (Lookup){scan, NIL, for_join};
		lookups = lappend(lookups, lookup);
	}
	lookup->attnos =
		list_append_unique_int(lookup->attnos, list_nth_int(scan->attnos, attno - 1));
	return lookups;
}

static bool
has_index(const Lookup *lookup, const List *state_tables)
{
	Oid relid = scan_relid(lookup->scan, state_tables);
	Relation relation;
	bool found = false;
	ListCell *cell;

	if (!OidIsValid(relid))
		return true;
	relation = table_open(relid, AccessShareLock);
	foreach(cell, RelationGetIndexList(relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found |= index->rd_index->indisvalid && RelationGetIndexPredicate(index) == NIL &&
				 list_member_int(lookup->attnos, index->rd_index->indkey.values[0]);
		index_close(index, AccessShareLock);
	}
	table_close(relation, NoLock);
	return found;
}

/* One indexed table is enough to start from, unless they are the arms of a union. */
static List *
add_missing(List *missing, const List *state_tables, DeltaOp *op, const List *attnos,
			bool for_join)
{
	List *lookups = NIL;
	List *unindexed = NIL;
	ListCell *cell;

	foreach(cell, attnos)
		lookups = add_origins(lookups, op, lfirst_int(cell), for_join);
	foreach(cell, lookups)
		if (!has_index(lfirst(cell), state_tables))
			unindexed = lappend(unindexed, lfirst(cell));
	if (op->opaque)
		return list_concat(missing, unindexed);
	return unindexed && list_length(unindexed) == list_length(lookups) ?
			   lappend(missing, linitial(unindexed)) :
			   missing;
}

/* The columns of one side that conditions compare with the other; "=" first. */
static List *
compared_columns(const Watch *watch, int varno)
{
	List *equated = NIL;
	List *others = NIL;
	ListCell *cell;

	foreach(cell, watch->conditions)
	{
		OpExpr *comparison = lfirst(cell);

		for (int side = 0; is_plain_comparison((Node *) comparison) && side < 2; side++)
		{
			Var *column = expr_as_column(list_nth(comparison->args, side));
			Node *other = list_nth(comparison->args, 1 - side);

			if (column == NULL || column->varno != varno ||
				bms_is_member(varno, expr_varnos(other)) ||
				(watch->kind == WATCH_ROWS && bms_is_empty(expr_varnos(other))))
				continue;
			if (get_mergejoin_opfamilies(comparison->opno) != NIL)
				equated = lappend_int(equated, column->varattno);
			else if (others == NIL)
				others = list_make1_int(column->varattno);
		}
	}
	return list_concat(equated, others);
}

/* A list of Lookups, for state tables too, perhaps with repeats. */
List *
plan_missing_lookups(const ViewPlan *plan, const List *state_tables)
{
	List *missing = NIL;
	ListCell *cell;

	foreach(cell, plan->detail->operators)
	{
		DeltaOp *op = lfirst(cell);

		for (int i = 0; i < list_length(op->watches); i++)
		{
			Watch *watch = list_nth(op->watches, i);
			bool joins = watch->kind == WATCH_ROWS;

			missing = add_missing(missing, state_tables, operator_input(op, 0),
								  compared_columns(watch, FIRST), joins);
			if (joins)
				missing =
					add_missing(missing, state_tables, operator_input(op, watch->input),
								compared_columns(watch, SECOND), true);
		}
	}
	foreach(cell, plan->detail->stages)
	{
		Stage *stage = lfirst(cell);

		if (!stage->rarely_rereads)
			missing = add_missing(missing, state_tables, linitial(stage->sources),
								  stage->source_key, false);
	}
	return missing;
}

/* CREATE INDEX statements for the view's inputs. */
List *
plan_missing_indexes(const ViewPlan *plan, const List *state_tables, bool joins_only)
{
	List *statements = NIL;
	List *result = NIL;
	ListCell *cell;

	foreach(cell, plan->obstacle ? NIL : plan_missing_lookups(plan, state_tables))
	{
		Lookup *lookup = lfirst(cell);

		if (lookup->scan->input != NULL && (lookup->for_join || !joins_only))
			statements = list_append_unique(
				statements, makeString(psprintf(
								"CREATE INDEX ON %s;",
								describe_columns(lookup->scan->relid, lookup->attnos))));
	}
	foreach(cell, statements)
		result = lappend(result, strVal(lfirst(cell)));
	return result;
}
