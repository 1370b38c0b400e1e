/*
 * contents.c
 *		The present rows of a tracked relation, as its log counts them.
 *
 * A query would also read a partition that was attached after its snapshot.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/tupconvert.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "changelog/contents.h"
#include "changelog/internal.h"

static void
visit_member(Relation table, TupleTableSlot *row, Snapshot snapshot, RowSink sink,
			 void *arg)
{
	TupleDesc columns = row->tts_tupleDescriptor;
	AttrMap *map = make_attrmap(columns->natts);
	TupleTableSlot *stored = table_slot_create(table, NULL);
	TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);

	for (int i = 0; i < columns->natts; i++)
		map->attnums[i] = get_attnum(RelationGetRelid(table),
									 NameStr(TupleDescAttr(columns, i)->attname));
	while (table_scan_getnextslot(scan, ForwardScanDirection, stored))
	{
		CHECK_FOR_INTERRUPTS();
		sink(execute_attr_map_slot(map, stored, row), arg);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(stored);
}

void
contents_visit(Relation relation, Snapshot snapshot, RowSink sink, void *arg)
{
	TupleTableSlot *row =
		MakeSingleTupleTableSlot(RelationGetDescr(relation), &TTSOpsVirtual);
	Oid members = catalog_relation("members");
	ListCell *cell;

	LockRelationOid(members, AccessShareLock);
	foreach(cell, catalog_lookup(members, catalog_relation("members_by_relid"), 1,
								 RelationGetRelid(relation), snapshot))
	{
		Relation table =
			try_table_open(ROW_OF(MemberRow, lfirst(cell))->member, AccessShareLock);

		if (table == NULL)
			continue;
		visit_member(table, row, snapshot, sink, arg);
		table_close(table, NoLock);
	}
	ExecDropSingleTupleTableSlot(row);
}
