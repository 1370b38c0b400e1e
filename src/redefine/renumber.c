/*
 * renumber.c
 *		Having what is attached to a view's columns follow them to their new numbers.
 *
 * A table keeps a gap for each dropped column.  A view cannot: the server, and pg_dump
 * with it, match the columns of a view to those of its query by position.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/pg_description.h"
#include "catalog/pg_init_privs.h"
#include "catalog/pg_seclabel.h"
#include "catalog/pg_shdepend.h"
#include "catalog/pg_statistic_ext.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"

#include "redefine/internal.h"

/* A catalog whose rows can be about a column.  It is indexed in the order of columns. */
typedef struct ColumnCatalog
{
	Oid table;
	Oid index;
	AttrNumber class;
	AttrNumber object;
	AttrNumber column;
	AttrNumber database; /* 0 unless it is shared */
} ColumnCatalog;

static const ColumnCatalog column_catalogs[] = {
	{DescriptionRelationId, DescriptionObjIndexId, Anum_pg_description_classoid,
	 Anum_pg_description_objoid, Anum_pg_description_objsubid},
	{SecLabelRelationId, SecLabelObjectIndexId, Anum_pg_seclabel_classoid,
	 Anum_pg_seclabel_objoid, Anum_pg_seclabel_objsubid},
	{InitPrivsRelationId, InitPrivsObjIndexId, Anum_pg_init_privs_classoid,
	 Anum_pg_init_privs_objoid, Anum_pg_init_privs_objsubid},
	{SharedDependRelationId, SharedDependDependerIndexId, Anum_pg_shdepend_classid,
	 Anum_pg_shdepend_objid, Anum_pg_shdepend_objsubid, Anum_pg_shdepend_dbid}};

/* None of those, nor pg_statistic_ext, has more columns. */
#define MAX_COLUMNS 16

static void
renumber_row(const ColumnCatalog *catalog, HeapTuple row, const Twin *twin)
{
	Datum values[MAX_COLUMNS];
	bool nulls[MAX_COLUMNS];
	int attnum;

	catalog_deform(row, values, nulls);
	attnum = DatumGetInt32(values[catalog->column - 1]);
	if (DatumGetObjectId(values[catalog->class - 1]) != RelationRelationId ||
		attnum <= 0 ||
		(catalog->database != 0 &&
		 DatumGetObjectId(values[catalog->database - 1]) != MyDatabaseId))
		return;
	values[catalog->column - 1] = Int32GetDatum(twin->targets[attnum - 1]);
	if (twin->targets[attnum - 1] == 0)
		catalog_delete(row);
	else if (twin->targets[attnum - 1] != attnum)
		catalog_put(catalog->table, row, values, nulls);
}

static Datum
renumber_expressions(Datum expressions, const Twin *twin)
{
	AttrMap map = {twin->targets, twin->before->natts};
	bool has_whole_row;

	return CStringGetTextDatum(
		nodeToString(map_variable_attnos(stringToNode(TextDatumGetCString(expressions)),
										 1, 0, &map, InvalidOid, &has_whole_row)));
}

/* The next ANALYZE computes its data again. */
static void
renumber_statistics_object(HeapTuple row, const Twin *twin)
{
	Form_pg_statistic_ext form = ROW_OF(FormData_pg_statistic_ext, row);
	Datum values[MAX_COLUMNS];
	bool nulls[MAX_COLUMNS];
	Datum *expressions = &values[Anum_pg_statistic_ext_stxexprs - 1];
	ListCell *cell;

	for (int i = 0; i < form->stxkeys.dim1; i++)
		form->stxkeys.values[i] = twin->targets[form->stxkeys.values[i] - 1];
	catalog_deform(row, values, nulls);
	if (!nulls[Anum_pg_statistic_ext_stxexprs - 1])
		*expressions = renumber_expressions(*expressions, twin);
	catalog_put(StatisticExtRelationId, row, values, nulls);
	RemoveStatisticsDataById(form->oid, false);

	foreach(cell, references_from(StatisticExtRelationId, form->oid))
	{
		Form_pg_depend reference = ROW_OF(FormData_pg_depend, lfirst(cell));

		if (reference->refobjid != twin->view || reference->refobjsubid <= 0)
			continue;
		if (!nulls[Anum_pg_statistic_ext_stxexprs - 1] &&
			bms_is_member(reference->refobjsubid, twin->retyped))
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("statistics object \"%s\" has expressions, and uses a "
								   "column whose type would change",
								   NameStr(form->stxname)),
							errhint("Drop it, and create it again afterwards.")));
		reference->refobjsubid = twin->targets[reference->refobjsubid - 1];
		update_row(lfirst(cell));
	}
}

void
renumber_attachments(const Twin *twin)
{
	ListCell *cell;

	if (twin->lost == NULL && twin->retyped == NULL)
		return;
	for (size_t i = 0; i < lengthof(column_catalogs); i++)
		foreach(cell, catalog_lookup(column_catalogs[i].table, column_catalogs[i].index,
									 column_catalogs[i].object, twin->view, NULL))
			renumber_row(&column_catalogs[i], lfirst(cell), twin);
	foreach(cell, catalog_lookup(StatisticExtRelationId, StatisticExtRelidIndexId,
								 Anum_pg_statistic_ext_stxrelid, twin->view, NULL))
		renumber_statistics_object(lfirst(cell), twin);
	for (AttrNumber attnum = 1; attnum <= twin->before->natts; attnum++)
		if (twin->targets[attnum - 1] != attnum || bms_is_member(attnum, twin->retyped))
			RemoveStatistics(twin->view, attnum);
	CommandCounterIncrement();
}
