/*
 * arrays.c
 *		Finding the rows of a catalog table whose array of OIDs has a given element.
 *
 * That takes a GIN index, which the server's scans of catalogs cannot use.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "compat.h"

/* The operator @> of array_ops. */
#define CONTAINS_STRATEGY 2

typedef struct Search
{
	Snapshot snapshot;
	IndexFetchTableData *fetch;
	TupleTableSlot *slot;
	List *rows;
} Search;

static void
fetch_from_page(BlockNumber page, const OffsetNumber *offsets, int count, void *arg)
{
	Search *search = arg;

	for (int i = 0; i < (count < 0 ? (int) MaxHeapTuplesPerPage : count); i++)
	{
		bool call_again = false;
		ItemPointerData tid;

		ItemPointerSet(&tid, page, count < 0 ? FirstOffsetNumber + i : offsets[i]);
		if (table_index_fetch_tuple(search->fetch, &tid, search->snapshot, search->slot,
									&call_again, NULL))
			search->rows = lappend(search->rows, ExecCopySlotHeapTuple(search->slot));
	}
}

static TIDBitmap *
search_index(Oid oid, Oid element, Snapshot snapshot)
{
	Relation index = index_open(oid, AccessShareLock);
	IndexScanDesc scan = compat_index_beginscan_bitmap(index, snapshot, 1);
	TIDBitmap *bitmap = tbm_create(work_mem * 1024L, NULL);
	ScanKeyData key;

	ScanKeyInit(&key, 1, CONTAINS_STRATEGY, F_ARRAYCONTAINS,
				oid_list_to_array(list_make1_oid(element)));
	index_rescan(scan, &key, 1, NULL, 0);
	index_getbitmap(scan, bitmap);
	index_endscan(scan);
	index_close(index, AccessShareLock);
	return bitmap;
}

/*
 * Copies of the latest rows that may have the element in the indexed column: the caller
 * checks each.  The caller has locked the table.
 */
List *
catalog_search_arrays(Oid table, Oid index, Oid element)
{
	Relation relation = table_open(table, NoLock);
	Search search = {register_latest_snapshot(), table_index_fetch_begin(relation),
					 table_slot_create(relation, NULL)};
	TIDBitmap *bitmap = search_index(index, element, search.snapshot);

	compat_visit_bitmap(bitmap, fetch_from_page, &search);
	tbm_free(bitmap);
	ExecDropSingleTupleTableSlot(search.slot);
	table_index_fetch_end(search.fetch);
	UnregisterSnapshot(search.snapshot);
	table_close(relation, NoLock);
	return search.rows;
}
