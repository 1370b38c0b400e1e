/*
 * write.c
 *		The DELETE, UPDATE and INSERT statements that put a table back.
 *
 * In their text "t" is the table, and "d" a bag of rows.  None checks that it finds its
 * rows as the log had them: job.c learns from the log what was written, and by whom.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "catalog/extension.h"
#include "revert/internal.h"

typedef enum Side
{
	NAMES,	/* a, b */
	STORED, /* t.a, t.b, as base types */
	GIVEN	/* d.c1, d.c2 */
} Side;

static const char *
column_text(const Reversal *reversal, Side side, int position)
{
	Form_pg_attribute column = reversal_attribute(reversal, position);
	const char *name = quote_identifier(NameStr(column->attname));

	if (side == GIVEN)
		return psprintf("d.c%d", position);
	return side == NAMES ? name : as_base_type(psprintf("t.%s", name), column->atttypid);
}

static const char *
column_list(const Reversal *reversal, Side side, const List *positions)
{
	StringInfo sql = makeStringInfo();
	ListCell *cell;

	foreach(cell, positions)
		appendStringInfo(sql, "%s%s", sql->len > 0 ? ", " : "",
						 column_text(reversal, side, lfirst_int(cell)));
	return sql->data;
}

static List *
all_columns(const Reversal *reversal)
{
	return attno_range(1, reversal->desc->natts);
}

static List *
writable_columns(const Reversal *reversal)
{
	List *positions = NIL;

	for (int i = 1; i <= reversal->desc->natts; i++)
		if (!reversal_attribute(reversal, i)->attgenerated)
			positions = lappend_int(positions, i);
	return positions;
}

static const char *
columns_equal(const Reversal *reversal, const List *positions)
{
	StringInfo sql = makeStringInfo();
	ListCell *cell;

	foreach(cell, positions)
	{
		Oid type = TupleDescAttr(reversal->desc, lfirst_int(cell) - 1)->atttypid;

		appendStringInfoString(sql, sql->len > 0 ? " AND " : "");
		append_comparison(sql, column_text(reversal, STORED, lfirst_int(cell)), type,
						  lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
						  column_text(reversal, GIVEN, lfirst_int(cell)), type);
	}
	return sql->len > 0 ? sql->data : "true";
}

static const char *
table_text(const Reversal *reversal)
{
	return own_rows_of(RelationGetRelid(reversal->relation));
}

/* ---- Deleting ---- */

/* The columns that lead a btree index, and are null in none of the rows. */
static List *
searchable_columns(const Reversal *reversal, Bag *rows)
{
	List *positions = NIL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(reversal->relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		int position = reversal_position(reversal, index->rd_index->indkey.values[0]);

		if (position > 0 && index->rd_rel->relam == BTREE_AM_OID &&
			index->rd_opfamily[0] ==
				lookup_type_cache(TupleDescAttr(reversal->desc, position - 1)->atttypid,
								  TYPECACHE_BTREE_OPFAMILY)
					->btree_opf)
			positions = list_append_unique_int(positions, position);
		index_close(index, NoLock);
	}
	foreach_row(scan, rows)
		foreach(cell, positions)
			if (slot_attisnull(scan.row, lfirst_int(cell)))
				positions = foreach_delete_current(positions, cell);
	return positions;
}

/* Each distinct row, followed by a serial number and by how many copies of it there are.
 */
static Bag *
number_rows(const Reversal *reversal, Bag *rows)
{
	int natts = rows->desc->natts;
	TupleDesc desc = CreateTemplateTupleDesc(natts + 2);
	Tally *tally = tally_begin(rows->desc, reversal->image);
	TupleTableSlot *numbered;
	TupleTableSlot *row;
	Bag *result;
	int64 copies;

	for (AttrNumber i = 1; i <= desc->natts; i++)
		if (i <= natts)
			TupleDescCopyEntry(desc, i, rows->desc, i);
		else
			TupleDescInitEntry(desc, i, NULL, INT8OID, -1, 0);
	numbered = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
	result = bag_create(rows->pool, desc);
	tally_add_all(tally, rows, 1);
	while ((row = tally_next(tally, &copies)) != NULL)
	{
		for (int i = 1; i <= natts; i++)
			row_set_value(numbered, i, row_value(row, i));
		row_set_value(numbered, natts + 1, (NullableDatum){Int64GetDatum(result->count)});
		row_set_value(numbered, natts + 2, (NullableDatum){Int64GetDatum(copies)});
		bag_add(result, numbered);
	}
	return result;
}

/* The hashes let the planner join in one pass, where no index serves. */
static int64
delete_by_image(const Reversal *reversal, Bag *rows)
{
	List *compared = writable_columns(reversal);
	List *hashed = list_truncate(list_copy(compared), MAX_HASHED_COLUMNS);
	char *sql = psprintf(
		"DELETE FROM %s gone USING ("
		"SELECT t.tableoid, t.ctid, d.c%d, pg_catalog.row_number() OVER (PARTITION BY d.c%d) "
		"FROM %s t, " BAG_NAME " d WHERE %s "
		"AND " PUBLIC_SCHEMA ".row_hash(%s) OPERATOR(pg_catalog.=) " PUBLIC_SCHEMA
		".row_hash(%s) "
		"AND pg_catalog.record_image_eq(ROW(%s), ROW(%s))) found (member, place, copies, nth) "
		"WHERE found.nth OPERATOR(pg_catalog.<=) found.copies "
		"AND gone.ctid OPERATOR(pg_catalog.=) found.place "
		"AND gone.tableoid OPERATOR(pg_catalog.=) found.member",
		table_text(reversal), rows->desc->natts + 2, rows->desc->natts + 1,
		table_text(reversal), columns_equal(reversal, searchable_columns(reversal, rows)),
		column_list(reversal, STORED, hashed), column_list(reversal, GIVEN, hashed),
		column_list(reversal, STORED, compared), column_list(reversal, GIVEN, compared));

	return statement_run(statement_prepare(sql, number_rows(reversal, rows)), NULL);
}

static int64
delete_by_key(const Reversal *reversal, Bag *rows)
{
	char *sql =
		psprintf("DELETE FROM %s t USING " BAG_NAME " d WHERE %s", table_text(reversal),
				 columns_equal(reversal, key_attnos(reversal->key)));

	return statement_run(statement_prepare(sql, rows), NULL);
}

void
write_deletes(Reversal *reversal)
{
	Bag *rows = reversal->writes.deletes;
	Bag *keyed = bag_create(rows->pool, rows->desc);
	Bag *keyless = bag_create(rows->pool, rows->desc);

	foreach_row(scan, rows)
		bag_add(has_identity(reversal, scan.row) ? keyed : keyless, scan.row);
	reversal->deleted = 0;
	if (keyed->count > 0)
		reversal->deleted += delete_by_key(reversal, keyed);
	if (keyless->count > 0)
		reversal->deleted += delete_by_image(reversal, keyless);
	bag_clear(keyed);
	bag_clear(keyless);
}

/* ---- Updating and inserting ---- */

/* Run a statement that returns the rows as it stored them, and note how they differ. */
static void
store_rows(Reversal *reversal, Statement *statement, Bag *rows)
{
	Bag *stored = bag_create(rows->pool, rows->desc);

	if (statement_run(statement, stored) == rows->count)
	{
		bag_add_all(reversal->altered->deleted, rows);
		bag_add_all(reversal->altered->inserted, stored);
	}
	bag_clear(stored);
}

static Statement *
prepare_update(const Reversal *reversal, Bag *rows)
{
	StringInfo sql = makeStringInfo();
	const char *separator = "SET";

	appendStringInfo(sql, "UPDATE %s t ", table_text(reversal));
	for (int i = -1; (i = bms_next_member(reversal->writes.changed, i)) >= 0;
		 separator = ",")
		appendStringInfo(sql, "%s %s = d.c%d", separator, column_text(reversal, NAMES, i),
						 i);
	appendStringInfo(sql, " FROM " BAG_NAME " d WHERE %s RETURNING %s",
					 columns_equal(reversal, key_attnos(reversal->key)),
					 column_list(reversal, STORED, all_columns(reversal)));
	return statement_prepare(sql->data, rows);
}

void
write_updates(const Job *job, Reversal *reversal, int spare, bool *parked)
{
	Bag *rows = bag_create(reversal->writes.new_rows->pool, reversal->desc);
	TupleTableSlot *row = MakeSingleTupleTableSlot(reversal->desc, &TTSOpsMinimalTuple);
	List *steps = order_updates(job, reversal, spare, rows);
	Statement *single = NULL;
	ListCell *cell;

	if (rows->count > 0)
		store_rows(reversal, prepare_update(reversal, rows), rows);
	foreach(cell, steps)
	{
		Step *step = lfirst(cell);

		bag_clear(rows);
		bag_add(rows, ExecStoreMinimalTuple(step->row, row, false));
		if (single == NULL)
			single = prepare_update(reversal, rows);
		*parked |= step->parks;
		if (step->parks)
			statement_run(single, NULL);
		else
			store_rows(reversal, single, rows);
	}
	bag_clear(rows);
}

void
write_inserts(Reversal *reversal)
{
	Bag *rows = reversal->writes.inserts;
	char *sql;

	if (rows->count == 0)
		return;
	sql = psprintf("INSERT INTO %s AS t (%s) OVERRIDING SYSTEM VALUE "
				   "SELECT %s FROM " BAG_NAME " d RETURNING %s",
				   qualified_name(RelationGetRelid(reversal->relation)),
				   column_list(reversal, NAMES, writable_columns(reversal)),
				   column_list(reversal, GIVEN, writable_columns(reversal)),
				   column_list(reversal, STORED, all_columns(reversal)));
	store_rows(reversal, statement_prepare(sql, rows), rows);
}
