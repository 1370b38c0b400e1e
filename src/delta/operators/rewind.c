/*
 * rewind.c
 *		Other rows than a table has, as part of a query that can still use its indexes.
 *
 *		T(old) = T(kept) UNION ALL T-
 *		T(kept) = T WHERE is_kept(row)
 *
 * The log says which values were inserted, not where they lie.  But identical rows
 * are interchangeable: if k copies of a row were inserted, is_kept() rejects the
 * first k that any scan shows it, and remembers their addresses so that every later
 * scan agrees.
 *
 * That takes memory.  When the delta is too large, we subtract it from the whole
 * table once, by sorting.
 *
 * The new rows under an overlay have the same form, and are told by their addresses.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/hsearch.h"

#include "catalog/extension.h"
#include "compat.h"
#include "delta/operators/operator.h"

/* Bytes that a hashed row takes beyond its values. */
#define ROW_OVERHEAD 128

typedef struct Address
{
	Oid table;
	BlockNumber block;
	uint32 offset;
} Address;

typedef struct OldRows
{
	Bag *all; /* set instead of the rest if the delta is too large */
	Key *image;
	HashedRows *inserted; /* weighed by the copies whose address is not known yet */
	HTAB *placed;		  /* of Address */
	TupleTableSlot *candidate;
	TupleTableSlot *known;
} OldRows;

static HashedRow *
find_inserted(OldRows *rewind, TupleTableSlot *row, uint32 hash)
{
	for (HashedRow *entry = hashed_find(rewind->inserted, hash); entry;
		 entry = entry->next)
	{
		ExecStoreMinimalTuple(entry->row, rewind->known, false);
		if (key_match(rewind->image, rewind->known, rewind->image, row))
			return entry;
	}
	return NULL;
}

static void
hash_inserted(OldRows *rewind, Bag *rows)
{
	HASHCTL options = {.keysize = sizeof(Address),
					   .entrysize = sizeof(Address),
					   .hcxt = CurrentMemoryContext};

	rewind->image = key_whole_row(rows->desc);
	rewind->inserted = hashed_create(rows->count);
	rewind->placed =
		hash_create("inserted rows", 64, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	rewind->candidate = MakeSingleTupleTableSlot(rows->desc, &TTSOpsHeapTuple);
	rewind->known = MakeSingleTupleTableSlot(rows->desc, &TTSOpsMinimalTuple);

	foreach_row(scan, rows)
	{
		uint32 hash = key_hash(rewind->image, scan.row);
		HashedRow *entry = find_inserted(rewind, scan.row, hash);

		if (entry == NULL)
			entry = hashed_add(rewind->inserted, hash, scan.row);
		entry->weight++;
	}
}

static OldRows *
find_old_rows(Evaluation *eval, TableScan *scan, Delta *written)
{
	OldRows *rewind = palloc0(sizeof(OldRows));
	int64 bytes = written->inserted->bytes + written->deleted->bytes +
				  ROW_OVERHEAD * delta_size(written);

	budget_take_memory(eval->bags->budget, bytes);
	if (bytes <= eval->rewind_memory && delta_size(written) < MaxAllocSize / ROW_OVERHEAD)
	{
		eval->rewind_memory -= bytes;
		hash_inserted(rewind, written->inserted);
	}
	else
	{
		Delta *delta = operator_delta(eval, &scan->op);
		Bag *rows = bag_create(eval->bags, scan->op.desc);

		operator_collect(eval, &scan->op, VERSION_NEW, rows);
		bag_add_all(rows, delta->deleted);
		rewind->all = bag_minus(rows, delta->inserted);
	}
	return rewind;
}

/* is_kept(rewind internal, tableoid, ctid, row record) */
PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_is_kept);
Datum
protonbase_is_kept(PG_FUNCTION_ARGS)
{
	OldRows *rewind = (OldRows *) PG_GETARG_POINTER(0);
	ItemPointer tid = (ItemPointer) PG_GETARG_POINTER(2);
	Address address = {PG_GETARG_OID(1), ItemPointerGetBlockNumber(tid),
					   ItemPointerGetOffsetNumber(tid)};
	HeapTupleHeader header = PG_GETARG_HEAPTUPLEHEADER(3);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header),
						   .t_data = header};
	TupleTableSlot *row = ExecStoreHeapTuple(&tuple, rewind->candidate, false);
	HashedRow *entry = find_inserted(rewind, row, key_hash(rewind->image, row));
	bool placed = false;

	ExecClearTuple(row);
	if (entry == NULL)
		PG_RETURN_BOOL(true);
	if (entry->weight == 0)
	{
		hash_search(rewind->placed, &address, HASH_FIND, &placed);
		PG_RETURN_BOOL(!placed);
	}
	hash_search(rewind->placed, &address, HASH_ENTER, &placed);
	if (!placed)
		entry->weight--;
	PG_RETURN_BOOL(false);
}

/* is_uncovered(overlay internal, ctid) */
PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_is_uncovered);
Datum
protonbase_is_uncovered(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(!overlay_hides((Overlay *) PG_GETARG_POINTER(0),
								  (ItemPointer) PG_GETARG_POINTER(1)));
}

static Node *
make_address(void)
{
	return (Node *) makeVar(1, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
}

static Node *
make_row(List *columns)
{
	RowExpr *row = makeNode(RowExpr);

	row->args = columns;
	row->row_typeid = RECORDOID;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames = make_column_names("row", list_length(columns))->colnames;
	row->location = -1;
	return (Node *) row;
}

static Query *
bag_arm(Bag *rows, const Select *parent)
{
	Select *select = select_begin(parent);
	Rows arm = select_hashable_bag(select, rows);

	arm.columns = lappend(arm.columns, makeBoolConst(true, false));
	return select_finish(select, arm);
}

/*
 * The rows of a table that pass a test, and those of a bag.  The first two belong to the
 * subquery "arm".  The test goes above the union: the planner will not flatten an arm
 * with a WHERE.
 */
static Rows
emit_amended(Select *select, Select *arm, Rows table, Node *test, Bag *more)
{
	Query *query;
	Rows rows;

	table.columns = lappend(table.columns, test);
	query = select_finish(arm, table);
	if (more->count > 0)
		query = select_union_all(list_make2(query, bag_arm(more, select)),
								 ExecTypeFromTL(query->targetList));
	rows = select_subquery(select, query, false);
	rows = select_filter(rows, list_make1(llast(rows.columns)));
	rows.columns = list_delete_last(rows.columns);
	return rows;
}

/* The scan's rows from before a delta that its table shows. */
Rows
emit_rewound(TableScan *scan, Select *select, Delta *written)
{
	Findings *findings = findings_of(select->eval, &scan->op);
	Select *arm = select_begin(select);
	Node *test = makeBoolConst(true, false);
	Rows table;

	if (findings->old_rows == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(select->eval->bags->context);

		findings->old_rows = find_old_rows(select->eval, scan, written);
		MemoryContextSwitchTo(caller);
	}
	if (findings->old_rows->all != NULL)
		return select_bag(select, findings->old_rows->all);

	table = scan_emit_table(scan, arm);
	if (written->inserted->count > 0)
		test = make_call(
			catalog_function("is_kept"),
			list_make4(select_pointer(arm, findings->old_rows),
					   makeVar(1, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0),
					   make_address(), make_row(copyObject(table.columns))));
	return emit_amended(select, arm, table, test, written->deleted);
}

typedef struct Projection
{
	Bag *rows;
	const List *attnos;
} Projection;

static void
project_into_bag(TupleTableSlot *row, void *projection)
{
	bag_add_columns(((Projection *) projection)->rows, row,
					((Projection *) projection)->attnos);
}

/* The scan's rows with an overlay on its table. */
Rows
emit_overlaid(TableScan *scan, Select *select, Overlay *overlay)
{
	Findings *findings = findings_of(select->eval, &scan->op);
	Select *arm = select_begin(select);
	Rows table = scan_emit_table(scan, arm);

	if (findings->added == NULL)
	{
		findings->added = bag_create(select->eval->bags, scan->op.desc);
		overlay_added(overlay, project_into_bag,
					  &(Projection){findings->added, scan->attnos});
	}
	return emit_amended(
		select, arm, table,
		make_call(catalog_function("is_uncovered"),
				  list_make2(select_pointer(arm, overlay), make_address())),
		findings->added);
}
