/*
 * rewind.c
 *		The old rows of a table, as part of a query that can still use its indexes.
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
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "port/pg_bitutils.h"
#include "utils/hsearch.h"

#include "catalog/extension.h"
#include "compat.h"
#include "delta/operators/operator.h"

/* Bytes that a hashed row takes beyond its values. */
#define ROW_OVERHEAD 128

typedef struct Inserted
{
	struct Inserted *next;
	uint32 hash;
	int64 unplaced; /* copies whose address is not known yet */
	MinimalTuple row;
} Inserted;

typedef struct Address
{
	Oid table;
	BlockNumber block;
	uint32 offset;
} Address;

typedef struct Rewind
{
	Bag *old_rows; /* set instead of the rest if the delta is too large */
	Key *image;
	Inserted **chains;
	uint32 mask;
	HTAB *placed; /* of Address */
	TupleTableSlot *candidate;
	TupleTableSlot *known;
} Rewind;

static int64 memory_left;

void
rewinds_begin(void)
{
	memory_left = (int64) maintenance_work_mem * 1024;
}

static Inserted *
find_inserted(Rewind *rewind, TupleTableSlot *row, uint32 hash)
{
	for (Inserted *entry = rewind->chains[hash & rewind->mask]; entry;
		 entry = entry->next)
	{
		if (entry->hash != hash)
			continue;
		ExecStoreMinimalTuple(entry->row, rewind->known, false);
		if (key_match(rewind->image, rewind->known, rewind->image, row))
			return entry;
	}
	return NULL;
}

static void
hash_inserted(Rewind *rewind, Bag *rows)
{
	HASHCTL options = {.keysize = sizeof(Address),
					   .entrysize = sizeof(Address),
					   .hcxt = CurrentMemoryContext};

	rewind->image = key_whole_row(rows->desc);
	rewind->mask = pg_nextpower2_32((uint32) rows->count + 1) - 1;
	rewind->chains = palloc0((rewind->mask + 1) * sizeof(Inserted *));
	rewind->placed =
		hash_create("inserted rows", 64, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	rewind->candidate = MakeSingleTupleTableSlot(rows->desc, &TTSOpsHeapTuple);
	rewind->known = MakeSingleTupleTableSlot(rows->desc, &TTSOpsMinimalTuple);

	foreach_row(scan, rows)
	{
		uint32 hash = key_hash(rewind->image, scan.row);
		Inserted *entry = find_inserted(rewind, scan.row, hash);

		if (entry == NULL)
		{
			entry = palloc(sizeof(Inserted));
			*entry = (Inserted){rewind->chains[hash & rewind->mask], hash, 0,
								ExecCopySlotMinimalTuple(scan.row)};
			rewind->chains[hash & rewind->mask] = entry;
		}
		entry->unplaced++;
	}
}

static Rewind *
rewind_create(TableScan *scan)
{
	Delta *delta = operator_delta(&scan->op);
	Rewind *rewind = palloc0(sizeof(Rewind));
	int64 bytes =
		delta->inserted->bytes + delta->deleted->bytes + ROW_OVERHEAD * delta_size(delta);

	if (bytes <= memory_left && delta_size(delta) < MaxAllocSize / ROW_OVERHEAD)
	{
		memory_left -= bytes;
		hash_inserted(rewind, delta->inserted);
	}
	else
	{
		Bag *rows = bag_create(scan->op.desc);

		operator_collect(&scan->op, VERSION_NEW, rows);
		bag_add_all(rows, delta->deleted);
		rewind->old_rows = bag_minus(rows, delta->inserted);
	}
	return rewind;
}

/* is_kept(rewind internal, tableoid, ctid, row record) */
PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_is_kept);
Datum
protonbase_is_kept(PG_FUNCTION_ARGS)
{
	Rewind *rewind = (Rewind *) PG_GETARG_POINTER(0);
	ItemPointer tid = (ItemPointer) PG_GETARG_POINTER(2);
	Address address = {PG_GETARG_OID(1), ItemPointerGetBlockNumber(tid),
					   ItemPointerGetOffsetNumber(tid)};
	HeapTupleHeader header = PG_GETARG_HEAPTUPLEHEADER(3);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header),
						   .t_data = header};
	TupleTableSlot *row = ExecStoreHeapTuple(&tuple, rewind->candidate, false);
	Inserted *entry = find_inserted(rewind, row, key_hash(rewind->image, row));
	bool placed = false;

	ExecClearTuple(row);
	if (entry == NULL)
		PG_RETURN_BOOL(true);
	if (entry->unplaced == 0)
	{
		hash_search(rewind->placed, &address, HASH_FIND, &placed);
		PG_RETURN_BOOL(!placed);
	}
	hash_search(rewind->placed, &address, HASH_ENTER, &placed);
	if (!placed)
		entry->unplaced--;
	PG_RETURN_BOOL(false);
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

/* The table's rows, each with a last column that says whether it is kept. */
static Query *
table_arm(TableScan *scan, const Select *parent)
{
	Select *select = select_begin(parent);
	Rows rows = select_table(select, scan_relid(scan), scan->vars);
	List *arguments =
		list_make4(select_pointer(select, scan->rewind),
				   makeVar(1, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0),
				   makeVar(1, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0),
				   make_row(copyObject(rows.columns)));

	rows.columns =
		lappend(rows.columns, operator_delta(&scan->op)->inserted->count > 0 ?
								  make_call(catalog_function("is_kept"), arguments) :
								  makeBoolConst(true, false));
	return select_finish(select, rows);
}

static Query *
deleted_arm(Bag *deleted, const Select *parent)
{
	Select *select = select_begin(parent);
	Rows rows = select_bag(select, deleted);

	rt_fetch(1, select->query->rtable)->eref->aliasname = HASHABLE_BAG;
	rows.columns = lappend(rows.columns, makeBoolConst(true, false));
	return select_finish(select, rows);
}

/* The test goes above the union: the planner will not flatten an arm with a WHERE. */
Rows
emit_rewound(TableScan *scan, Select *select)
{
	Bag *deleted = operator_delta(&scan->op)->deleted;
	Query *query;
	Rows rows;

	if (scan->rewind == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(deleted));

		scan->rewind = rewind_create(scan);
		MemoryContextSwitchTo(caller);
	}
	if (scan->rewind->old_rows != NULL)
		return select_bag(select, scan->rewind->old_rows);

	query = table_arm(scan, select);
	if (deleted->count > 0)
		query = select_union_all(list_make2(query, deleted_arm(deleted, select)),
								 ExecTypeFromTL(query->targetList));
	rows = select_subquery(select, query, false);
	rows = select_filter(rows, list_make1(llast(rows.columns)));
	rows.columns = list_delete_last(rows.columns);
	return rows;
}
