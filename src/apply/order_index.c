/*
 * order_index.c
 *		The btree that keeps a table in an order, whatever the length of its values.
 *
 *		(lead, [is long], sorted columns)
 *
 * The lead is the order's key, or its hash if the key may be long.  So this index serves
 * locator.c for that key too.  The sorted columns are those of the order's clauses, after
 * any of the key that its hash leaves out.
 *
 * A row whose sorted columns would not fit an entry is "long".  The index has NULLs in
 * place of its values of variable length, and only says which rows of a lead are long.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/nbtree.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "apply/target.h"
#include "catalog/extension.h"

/* Stored in indexes, so it must never change.  It leaves room for the other columns. */
#define MAX_SHORT_BYTES (BLCKSZ / 4)

/* Wider types of fixed length count towards the limit too. */
#define MAX_NARROW_BYTES 16

static bool
is_wide(int length)
{
	return length < 0 || length > MAX_NARROW_BYTES;
}

static bool
values_are_long(int count, const int16 *lengths, const NullableDatum *values)
{
	Size bytes = 0;

	for (int i = 0; i < count; i++)
		if (!values[i].isnull && is_wide(lengths[i]))
			bytes += lengths[i] == -1 ? toast_raw_datum_size(values[i].value) :
										datumGetSize(values[i].value, false, lengths[i]);
	return bytes > MAX_SHORT_BYTES;
}

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_is_long);
Datum
protonbase_is_long(PG_FUNCTION_ARGS)
{
	int16 *lengths = fcinfo->flinfo->fn_extra;

	if (lengths == NULL)
	{
		lengths = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, PG_NARGS() * sizeof(int16));
		for (int i = 0; i < PG_NARGS(); i++)
			lengths[i] = get_typlen(get_fn_expr_argtype(fcinfo->flinfo, i));
		fcinfo->flinfo->fn_extra = lengths;
	}
	PG_RETURN_BOOL(values_are_long(PG_NARGS(), lengths, fcinfo->args));
}

OrderLayout
order_layout(TupleDesc desc, const Order *order)
{
	const Key *key = order->key;
	OrderLayout layout = {0};

	for (int i = 0; i < key->ncolumns; i++)
		layout.hashed |= is_wide(key->columns[i].type->typlen);
	layout.nlead = layout.hashed ? 1 : key->ncolumns;
	for (int i = 0; i < order->ncolumns; i++)
	{
		int16 length = TupleDescAttr(desc, order->columns[i].attno - 1)->attlen;

		if (i < key->ncolumns && (!layout.hashed || key_column_is_hashed(key, i)))
			continue;
		layout.nequal += i < key->ncolumns;
		layout.has_flag |= is_wide(length);
		layout.lengths[layout.nsorted] = length;
		layout.sorted[layout.nsorted++] = &order->columns[i];
	}
	return layout;
}

static Expr *
column_var(Relation relation, const OrderColumn *column)
{
	Form_pg_attribute field =
		TupleDescAttr(RelationGetDescr(relation), column->attno - 1);

	return (Expr *) makeVar(1, field->attnum, field->atttypid, field->atttypmod,
							field->attcollation, 0);
}

/* The qualified name of an operator class that sorts the column; NIL for the default. */
static List *
class_name(const OrderColumn *column, Oid type)
{
	Oid usual = GetDefaultOpClass(type, BTREE_AM_OID);
	CatCList *classes;
	List *name = NIL;

	if (OidIsValid(usual) && get_opclass_family(usual) == column->family &&
		get_opclass_input_type(usual) == column->type)
		return NIL;
	classes = SearchSysCacheList1(CLAAMNAMENSP, ObjectIdGetDatum(BTREE_AM_OID));
	for (int i = 0; i < classes->n_members; i++)
	{
		Form_pg_opclass class = (Form_pg_opclass) GETSTRUCT(&classes->members[i]->tuple);

		if (class->opcfamily == column->family && class->opcintype == column->type)
			name = list_make2(makeString(get_namespace_name(class->opcnamespace)),
							  makeString(pstrdup(NameStr(class->opcname))));
	}
	ReleaseSysCacheList(classes);
	return name;
}

static IndexElem *
make_element(Expr *expr, const char *name)
{
	IndexElem *element = makeNode(IndexElem);

	element->expr = (Node *) expr;
	element->indexcolname = pstrdup(name);
	return element;
}

/* CASE WHEN is_long THEN NULL ELSE value END */
static Expr *
unless_long(Expr *is_long, Expr *value)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	when->expr = is_long;
	when->result = (Expr *) makeNullConst(choice->casetype, -1, choice->casecollid);
	choice->args = list_make1(when);
	choice->defresult = value;
	choice->location = when->location = -1;
	return (Expr *) choice;
}

/* With "is_long", the value is left out where that is true. */
static IndexElem *
sorted_element(Relation relation, const OrderColumn *column, Expr *is_long)
{
	Expr *value = column_var(relation, column);
	IndexElem *element =
		make_element(is_long != NULL ? unless_long(is_long, value) : value, "value");

	element->opclass = class_name(column, exprType((Node *) value));
	element->ordering = column->descending ? SORTBY_DESC : SORTBY_ASC;
	element->nulls_ordering =
		column->nulls_first ? SORTBY_NULLS_FIRST : SORTBY_NULLS_LAST;
	return element;
}

static List *
index_elements(Relation relation, const Order *order)
{
	OrderLayout layout = order_layout(RelationGetDescr(relation), order);
	List *elements = NIL;
	List *wide = NIL;
	Expr *is_long = NULL;

	if (layout.hashed)
		elements =
			list_make1(make_element(hash_expression(relation, order->key), "hash"));
	else
		for (int i = 0; i < layout.nlead; i++)
			elements =
				lappend(elements, sorted_element(relation, &order->columns[i], NULL));
	if (layout.has_flag)
	{
		for (int i = 0; i < layout.nsorted; i++)
			if (is_wide(layout.lengths[i]))
				wide = lappend(wide, column_var(relation, layout.sorted[i]));
		is_long = (Expr *) makeFuncExpr(catalog_function("is_long"), BOOLOID, wide,
										InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
		elements = lappend(elements, make_element(is_long, "is_long"));
	}
	for (int i = 0; i < layout.nsorted; i++)
		elements = lappend(elements,
						   sorted_element(relation, layout.sorted[i],
										  is_wide(layout.lengths[i]) ? is_long : NULL));
	return elements;
}

/* With "is_expression", all that can be told of the column itself is that it is none. */
static bool
sorts_by(Relation index, int position, const OrderColumn *column, bool is_expression)
{
	return index->rd_index->indkey.values[position] ==
			   (is_expression ? InvalidAttrNumber : column->attno) &&
		   index->rd_opfamily[position] == column->family &&
		   index->rd_indoption[position] ==
			   ((column->descending ? INDOPTION_DESC : 0) |
				(column->nulls_first ? INDOPTION_NULLS_FIRST : 0));
}

static bool
has_layout(Relation index, Relation relation, const Order *order,
		   const OrderLayout *layout)
{
	int first = layout->nlead + layout->has_flag;
	bool fits = index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
				IndexRelationGetNumberOfKeyAttributes(index) == first + layout->nsorted;

	for (int i = 0; fits && i < layout->nlead; i++)
		fits = layout->hashed ? begins_with_hash(index, relation, order->key) :
								sorts_by(index, i, &order->columns[i], false);
	for (int i = 0; fits && i < layout->nsorted; i++)
		fits = sorts_by(index, first + i, layout->sorted[i], is_wide(layout->lengths[i]));
	return fits;
}

Relation
order_open_index(Relation relation, const Order *order, const OrderLayout *layout)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (has_layout(index, relation, order, layout))
			return index;
		index_close(index, AccessShareLock);
	}
	return NULL;
}

bool
order_has_index(Relation relation, const Order *order)
{
	OrderLayout layout = order_layout(RelationGetDescr(relation), order);
	Relation index = order_open_index(relation, order, &layout);

	if (index != NULL)
		index_close(index, NoLock);
	return index != NULL;
}

void
order_ensure_index(Oid relid, const Order *order)
{
	Relation relation = table_open(relid, AccessShareLock);
	List *missing =
		order_has_index(relation, order) ? NIL : index_elements(relation, order);

	table_close(relation, NoLock);
	if (missing != NIL)
		store_create_index(relid, "btree", missing);
}

Order *
order_in_place_of_hash(TupleDesc desc, const Key *key)
{
	return !key->fits_index && key_unhashed_attnos(key) != NIL ?
			   order_create(desc, key_attnos(key), NIL) :
			   NULL;
}
