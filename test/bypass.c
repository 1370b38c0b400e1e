/*
 * bypass.c
 *		Writes a table as some extensions do: past its triggers and its access method.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "fmgr.h"
#include "utils/snapmgr.h"

PG_MODULE_MAGIC;

/* bypass(table, 'i' or 'd'): repeats or deletes its first row. */
PG_FUNCTION_INFO_V1(bypass);
Datum
bypass(PG_FUNCTION_ARGS)
{
	Relation table = table_open(PG_GETARG_OID(0), RowExclusiveLock);
	TableScanDesc scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	HeapTuple row;

	if (!table_scan_getnextslot(scan, ForwardScanDirection, slot))
		elog(ERROR, "the table is empty");
	row = ExecCopySlotHeapTuple(slot);
	if (PG_GETARG_CHAR(1) == 'i')
		simple_heap_insert(table, row);
	else
		simple_heap_delete(table, &slot->tts_tid);
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	table_close(table, NoLock);
	PG_RETURN_VOID();
}
