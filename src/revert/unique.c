/*
 * unique.c
 *		The entries that rows have in the unique indexes of a table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"

#include "revert/order.h"

/* Add the positions of the columns that an expression reads, also through others. */
static Bitmapset *
add_columns_read(const Reversal *reversal, Bitmapset *positions, Node *expression)
{
	Bitmapset *read = NULL;

	pull_varattnos(expression, 1, &read);
	for (int i = -1; (i = bms_next_member(read, i)) >= 0;)
	{
		AttrNumber attnum = (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber);
		int position = reversal_position(reversal, attnum);

		if (position > 0 && reversal_attribute(reversal, position)->attgenerated)
			positions = add_columns_read(
				reversal, positions, build_column_default(reversal->relation, attnum));
		else if (position > 0)
			positions = bms_add_member(positions, position);
	}
	return positions;
}

static List *
entry_targets(Relation table, Relation index)
{
	List *expressions = RelationGetIndexExpressions(index);
	List *targets = NIL;
	int next = 0;

	for (AttrNumber i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		AttrNumber attnum = index->rd_index->indkey.values[i];
		Form_pg_attribute column =
			attnum > 0 ? TupleDescAttr(RelationGetDescr(table), attnum - 1) : NULL;
		Expr *value = column ?
						  (Expr *) makeVar(1, attnum, column->atttypid, column->atttypmod,
										   column->attcollation, 0) :
						  list_nth(expressions, next++);

		targets =
			lappend(targets, makeTargetEntry(value, (AttrNumber) (i + 1), NULL, false));
	}
	return targets;
}

static void
add_unique(Ordering *ordering, Relation index)
{
	const Reversal *reversal = ordering->reversal;
	List *targets = entry_targets(reversal->relation, index);
	List *predicate = RelationGetIndexPredicate(index);
	TupleDesc desc = ExecTypeFromTL(targets);
	UniqueIndex *unique = palloc0(sizeof(UniqueIndex));

	unique->columns = bms_intersect(
		add_columns_read(reversal, NULL, (Node *) list_make2(targets, predicate)),
		reversal->writes.changed);
	for (AttrNumber i = 1; i <= desc->natts; i++)
	{
		TupleDescInitEntryCollation(desc, i, index->rd_indcollation[i - 1]);
		if (!OidIsValid(
				lookup_type_cache(TupleDescAttr(desc, i - 1)->atttypid, TYPECACHE_EQ_OPR)
					->eq_opr))
			return;
	}
	if (bms_is_empty(unique->columns))
		return;
	unique->predicate = ExecPrepareQual(predicate, ordering->estate);
	unique->projection = ExecBuildProjectionInfo(
		targets, GetPerTupleExprContext(ordering->estate),
		MakeSingleTupleTableSlot(desc, &TTSOpsVirtual), NULL, NULL);
	unique->key = key_create(desc, attno_range(1, desc->natts), false);
	unique->nulls_conflict = index->rd_index->indnullsnotdistinct;
	unique->other = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	unique->held = hashed_create(0);
	unique->wanted = hashed_create(0);
	ordering->uniques = lappend(ordering->uniques, unique);
}

TupleTableSlot *
entry_of(Ordering *ordering, UniqueIndex *unique, TupleTableSlot *row)
{
	ExprContext *context = GetPerTupleExprContext(ordering->estate);
	TupleTableSlot *entry;

	ResetExprContext(context);
	context->ecxt_scantuple = reversal_widen(ordering->reversal, row, ordering->wide);
	if (!ExecQual(unique->predicate, context))
		return NULL;
	entry = ExecProject(unique->projection);
	if (!unique->nulls_conflict && memchr(entry->tts_isnull, true, entry->tts_nvalid))
		return NULL;
	return entry;
}

HashedRow *
find_entry(UniqueIndex *unique, HashedRows *entries, TupleTableSlot *entry)
{
	HashedRow *found = entry ? hashed_find(entries, key_hash(unique->key, entry)) : NULL;

	while (found != NULL &&
		   !key_match(unique->key, entry, unique->key,
					  ExecStoreMinimalTuple(found->row, unique->other, false)))
		found = found->next;
	return found;
}

void
add_entry(Ordering *ordering, UniqueIndex *unique, HashedRows *entries, const Move *move,
		  TupleTableSlot *row)
{
	TupleTableSlot *entry = entry_of(ordering, unique, row);

	if (entry != NULL)
		hashed_add(entries, key_hash(unique->key, entry), entry)->weight = move->number;
}

void
find_uniques(Ordering *ordering)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(ordering->reversal->relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisunique && index->rd_index->indimmediate)
			add_unique(ordering, index);
		index_close(index, NoLock);
	}
}
