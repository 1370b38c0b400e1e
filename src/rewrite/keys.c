/*
 * keys.c
 *		Joins that neither lose nor repeat a row, by the constraints of their tables.
 *
 * A left join is one if it is on a unique key of the padded table.  An inner join is one
 *if it is on a foreign key whose columns are NOT NULL.  weigh.c knows when a snapshot
 *may see such a key broken.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/extension.h"
#include "compat.h"
#include "rewrite/shape.h"

/* Constraints cover partitions, but not the children of an ordinary table. */
static bool
has_own_rows_only(Oid table)
{
	return OidIsValid(table) &&
		   (get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE ||
			(get_rel_relkind(table) == RELKIND_RELATION && !has_subclass(table)));
}

static bool
attribute_is_never_null(Oid table, AttrNumber attno)
{
	Relation relation = table_open(table, NoLock);
	bool result = compat_is_never_null(RelationGetDescr(relation), attno);

	table_close(relation, NoLock);
	return result;
}

bool
column_is_never_null(const Shape *shape, const Var *column)
{
	return column->varlevelsup == 0 && column->varattno > 0 &&
		   column->varno <= list_length(shape->sources) &&
		   has_own_rows_only(source_of(shape, column->varno)->table) &&
		   attribute_is_never_null(source_of(shape, column->varno)->table,
								   column->varattno);
}

static bool
is_column(Node *expr, int number, AttrNumber attno)
{
	Var *column = expr_as_column(expr);

	return column != NULL && column->varno == number && column->varattno == attno;
}

/* ---- Unique keys ---- */

/* Does a condition equate this column of the index to a value from other sources? */
static bool
fixes_column(const List *conditions, int number, Relation index, int position)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		OpExpr *test = lfirst(cell);

		if (!is_opclause(test) || list_length(test->args) != 2 ||
			get_op_opfamily_strategy(test->opno, index->rd_opfamily[position]) !=
				BTEqualStrategyNumber ||
			test->inputcollid != index->rd_indcollation[position])
			continue;
		for (int side = 0; side < 2; side++)
			if (is_column(list_nth(test->args, side), number,
						  index->rd_index->indkey.values[position]) &&
				!bms_is_member(number, expr_varnos(list_nth(test->args, 1 - side))))
				return true;
	}
	return false;
}

static bool
fixes_key(const List *conditions, int number, Oid indexid)
{
	Relation index = index_open(indexid, AccessShareLock);
	Form_pg_index form = index->rd_index;
	bool result = form->indisunique && form->indimmediate && form->indisvalid &&
				  index->rd_rel->relam == BTREE_AM_OID &&
				  RelationGetIndexPredicate(index) == NIL &&
				  RelationGetIndexExpressions(index) == NIL;

	for (int i = 0; result && i < form->indnkeyatts; i++)
		result = fixes_column(conditions, number, index, i);
	index_close(index, AccessShareLock);
	return result;
}

static bool
is_joined_by_key(const Source *source, int number)
{
	Relation table = table_open(source->table, NoLock);
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	table_close(table, NoLock);
	foreach(cell, indexes)
		if (fixes_key(source->on, number, lfirst_oid(cell)))
			return true;
	return false;
}

/* ---- Foreign keys ---- */

/* A partitioned table's keys are enforced by the triggers of its partitions. */
static bool
enforces_foreign_keys(Oid table)
{
	bool result = true;
	ListCell *cell;

	foreach(cell, find_all_inheritors(table, NoLock, NULL))
	{
		Relation relation = table_open(lfirst_oid(cell), NoLock);
		const TriggerDesc *triggers = relation->trigdesc;

		for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
			if (RI_FKey_trigger_type(triggers->triggers[i].tgfoid) != RI_TRIGGER_NONE)
				result &= triggers->triggers[i].tgenabled == TRIGGER_FIRES_ON_ORIGIN ||
						  triggers->triggers[i].tgenabled == TRIGGER_FIRES_ALWAYS;
		table_close(relation, NoLock);
	}
	return result;
}

static bool
always_holds(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	FormData_pg_constraint *form = tuple ? ROW_OF(FormData_pg_constraint, tuple) : NULL;
	bool result = form != NULL && form->convalidated && !form->condeferrable &&
				  !OidIsValid(form->conparentid);

	if (tuple != NULL)
		ReleaseSysCache(tuple);
	return result;
}

/* The qual that joins one pair of the key's columns by its own equality; or NULL. */
static Node *
find_joining_qual(const Shape *shape, const Var *from, const Var *to, Oid operator)
{
	ListCell *cell;

	foreach(cell, shape->quals)
	{
		OpExpr *test = lfirst(cell);
		int side;

		if (!is_opclause(test) || list_length(test->args) != 2)
			continue;
		side = is_column(linitial(test->args), to->varno, to->varattno) ? 0 : 1;
		if (is_column(list_nth(test->args, side), to->varno, to->varattno) &&
			is_column(list_nth(test->args, 1 - side), from->varno, from->varattno) &&
			test->opno == (side == 0 ? operator : get_commutator(operator)) &&
			test->inputcollid == expr_as_column(linitial(test->args))->varcollid &&
			test->inputcollid == expr_as_column(lsecond(test->args))->varcollid)
			return (Node *) test;
	}
	return NULL;
}

static Link
link_by_key(const Shape *shape, int parent, int number, const ForeignKeyCacheInfo *key)
{
	Link link = {true, parent};

	for (int i = 0; i < key->nkeys; i++)
	{
		Var from = {.varno = parent, .varattno = key->conkey[i]};
		Var to = {.varno = number, .varattno = key->confkey[i]};
		List *class = class_of_column(shape, &from);
		Node *qual = find_joining_qual(shape, &from, &to, key->conpfeqop[i]);

		if (!column_is_never_null(shape, &from))
			return (Link){false};
		if (class != NIL && class == class_of_column(shape, &to) &&
			key->conpfeqop[i] ==
				lookup_type_cache(exprType(linitial(class)), TYPECACHE_EQ_OPR)->eq_opr)
			link.key = bms_add_member(link.key, to.varattno);
		else if (qual != NULL)
			link.quals = lappend(link.quals, qual);
		else
			return (Link){false};
	}
	return link;
}

static Link
link_from(const Shape *shape, int parent, int number)
{
	Oid referencing = source_of(shape, parent)->table;
	Oid referenced = source_of(shape, number)->table;
	Relation table = table_open(referencing, NoLock);
	List *keys = copyObject(RelationGetFKeyList(table));
	Link link = {false};
	ListCell *cell;

	table_close(table, NoLock);
	foreach(cell, keys)
	{
		ForeignKeyCacheInfo *key = lfirst(cell);

		if (!link.is_lossless && key->confrelid == referenced &&
			always_holds(key->conoid))
			link = link_by_key(shape, parent, number, key);
	}
	link.is_lossless = link.is_lossless && enforces_foreign_keys(referencing) &&
					   enforces_foreign_keys(referenced);
	return link;
}

Link
link_of(const Shape *shape, int number)
{
	const Source *source = source_of(shape, number);
	Link link = {false};

	if (!has_own_rows_only(source->table))
		return link;
	if (source->is_padded)
		return (Link){is_joined_by_key(source, number)};
	for (int parent = 1; !link.is_lossless && parent <= list_length(shape->sources);
		 parent++)
		if (parent != number && !source_of(shape, parent)->is_padded &&
			has_own_rows_only(source_of(shape, parent)->table))
			link = link_from(shape, parent, number);
	return link;
}
