/*
 * view_state.c
 *		Reading and writing protonbase_store.view_states.
 *
 * Only the holder of a view's refresh lock, or of an exclusive lock on the view,
 * writes its row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "catalog/extension.h"
#include "compat.h"

#define TABLE_NAME "view_states"

enum
{
	STATE_VIEW,
	STATE_FILENODE,
	STATE_FINGERPRINT,
	STATE_REFRESHES,
	STATE_GENERATION,
	STATE_CLOCK,
	STATE_DATA_AS_OF,
	STATE_TABLES,
	STATE_CONSTRAINTS,
	STATE_KEY_COLUMNS,
	STATE_OBSTACLE,
	STATE_COLUMNS
};

/* An oid[] from a list of OIDs, or of attribute numbers. */
Datum
oid_list_to_array(const List *oids)
{
	Datum *elements = palloc(sizeof(Datum) * list_length(oids));

	for (int i = 0; i < list_length(oids); i++)
		elements[i] = ObjectIdGetDatum(IsA(oids, IntList) ? (Oid) list_nth_int(oids, i) :
															list_nth_oid(oids, i));
	return PointerGetDatum(construct_array(elements, list_length(oids), OIDOID,
										   sizeof(Oid), true, TYPALIGN_INT));
}

List *
oid_array_to_list(Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	List *oids = NIL;

	for (int i = 0; i < ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)); i++)
		oids = lappend_oid(oids, ((Oid *) ARR_DATA_PTR(array))[i]);
	return oids;
}

static ViewState *
decode(Relation table, HeapTuple tuple)
{
	ViewState *state = palloc0(sizeof(ViewState));
	Datum values[STATE_COLUMNS];
	bool nulls[STATE_COLUMNS];
	ListCell *cell;

	heap_deform_tuple(tuple, RelationGetDescr(table), values, nulls);
	state->view = DatumGetObjectId(values[STATE_VIEW]);
	state->filenode = DatumGetObjectId(values[STATE_FILENODE]);
	state->fingerprint = DatumGetInt64(values[STATE_FINGERPRINT]);
	state->refreshes = DatumGetInt64(values[STATE_REFRESHES]);
	state->generation = DatumGetInt64(values[STATE_GENERATION]);
	state->clock = DatumGetTimestampTz(values[STATE_CLOCK]);
	state->data_as_of = DatumGetTimestampTz(values[STATE_DATA_AS_OF]);
	state->state_tables = oid_array_to_list(values[STATE_TABLES]);
	state->constraints = oid_array_to_list(values[STATE_CONSTRAINTS]);
	foreach(cell, oid_array_to_list(values[STATE_KEY_COLUMNS]))
		state->key_columns = lappend_int(state->key_columns, (int) lfirst_oid(cell));
	if (!nulls[STATE_OBSTACLE])
		state->obstacle = TextDatumGetCString(values[STATE_OBSTACLE]);
	return state;
}

/* NULL if the relation is not a view of ours.  A NULL snapshot means the latest. */
ViewState *
view_state_fetch(Oid view, Snapshot snapshot)
{
	Relation table = catalog_open(TABLE_NAME, AccessShareLock);
	HeapTuple tuple = catalog_fetch(table, view, snapshot);
	ViewState *state = tuple ? decode(table, tuple) : NULL;

	table_close(table, AccessShareLock);
	return state;
}

List *
view_state_fetch_all(Snapshot snapshot)
{
	Relation table = catalog_open(TABLE_NAME, AccessShareLock);
	List *states = catalog_fetch_all(table, snapshot);
	ListCell *cell;

	foreach(cell, states)
		lfirst(cell) = decode(table, lfirst(cell));
	table_close(table, AccessShareLock);
	return states;
}

/* The caller increments the command counter. */
void
view_state_store(const ViewState *state)
{
	Relation table = catalog_open(TABLE_NAME, RowExclusiveLock);
	HeapTuple old = catalog_fetch(table, state->view, NULL);
	bool nulls[STATE_COLUMNS] = {[STATE_OBSTACLE] = state->obstacle == NULL};
	Datum values[STATE_COLUMNS] = {
		[STATE_VIEW] = ObjectIdGetDatum(state->view),
		[STATE_FILENODE] = ObjectIdGetDatum(state->filenode),
		[STATE_FINGERPRINT] = Int64GetDatum(state->fingerprint),
		[STATE_REFRESHES] = Int64GetDatum(state->refreshes),
		[STATE_GENERATION] = Int64GetDatum(state->generation),
		[STATE_CLOCK] = TimestampTzGetDatum(state->clock),
		[STATE_DATA_AS_OF] = TimestampTzGetDatum(state->data_as_of),
		[STATE_TABLES] = oid_list_to_array(state->state_tables),
		[STATE_CONSTRAINTS] = oid_list_to_array(state->constraints),
		[STATE_KEY_COLUMNS] = oid_list_to_array(state->key_columns),
		[STATE_OBSTACLE] =
			state->obstacle ? CStringGetTextDatum(state->obstacle) : (Datum) 0};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(table), values, nulls);

	if (old != NULL)
		CatalogTupleUpdate(table, &old->t_self, tuple);
	else
		CatalogTupleInsert(table, tuple);
	table_close(table, RowExclusiveLock);
}

void
view_state_delete(Oid view)
{
	Relation table = catalog_open(TABLE_NAME, RowExclusiveLock);
	HeapTuple tuple = catalog_fetch(table, view, NULL);

	if (tuple != NULL)
		CatalogTupleDelete(table, &tuple->t_self);
	table_close(table, RowExclusiveLock);
}
