/*
 * omit.c
 *		What a log leaves out because nobody needs it: columns, and the index on its key.
 *
 * History and streams need all columns but those of history_exclude, and history needs
 * the index.  A view needs the columns that it reads.  The others are logged as nulls.
 *
 * Omitting more takes no notice of writers, and happens when it need not wait.  Omitting
 * less waits for the writers who are omitting columns, and then records a break.  So no
 * position or instant from which the missing values would be read can be had afterwards.
 * LOG_LOCK_HOLD keeps the two apart.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/xid8.h"

#include "changelog/exclude.h"
#include "changelog/internal.h"
#include "changelog/omit.h"

#define OMISSIONS catalog_relation("omissions")
#define OMISSION_WIDENED 2
#define OMISSION_HAS_NO_KEY 3
#define OMISSION_COLUMNS 4
#define OMISSION_FORMER 5

/* A millisecond apart */
#define LOCK_ATTEMPTS 20

#define NEEDS catalog_relation("needs")
#define NEED_READER 1
#define NEED_RELID 2
#define NEED_COLUMNS 3

static Datum
columns_to_array(const Bitmapset *columns)
{
	Datum *elements = palloc(sizeof(Datum) * bms_num_members(columns));
	int count = 0;

	for (int attnum = -1; (attnum = bms_next_member(columns, attnum)) >= 0;)
		elements[count++] = Int16GetDatum(attnum);
	return PointerGetDatum(
		construct_array(elements, count, INT2OID, sizeof(int16), true, TYPALIGN_SHORT));
}

static Bitmapset *
array_to_columns(Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	Bitmapset *columns = NULL;

	for (int i = 0; i < ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)); i++)
		columns = bms_add_member(columns, ((int16 *) ARR_DATA_PTR(array))[i]);
	return columns;
}

/* ---- What readers need ---- */

typedef struct Need
{
	HeapTuple row;
	Oid relid;
	Bitmapset *columns;
} Need;

static List *
needs_of(Oid reader)
{
	List *needs = NIL;
	ListCell *cell;

	if (!catalog_is_current())
		return NIL;

	/* An index can be replaced until its table is locked. */
	LockRelationOid(NEEDS, AccessShareLock);
	foreach(cell, catalog_lookup(NEEDS, catalog_relation("needs_by_reader"), NEED_READER,
								 reader, NULL))
	{
		Need *need = palloc(sizeof(Need));
		Datum values[NEED_COLUMNS];
		bool isnull[NEED_COLUMNS];

		catalog_deform(lfirst(cell), values, isnull);
		*need = (Need){lfirst(cell), DatumGetObjectId(values[NEED_RELID - 1]),
					   array_to_columns(values[NEED_COLUMNS - 1])};
		needs = lappend(needs, need);
	}
	return needs;
}

/* NULL if the reader has not said. */
static Need *
need_of(Oid reader, Oid relid)
{
	ListCell *cell;

	foreach(cell, needs_of(reader))
		if (((Need *) lfirst(cell))->relid == relid)
			return lfirst(cell);
	return NULL;
}

static void
store_need(Oid reader, Oid relid, const Bitmapset *columns, HeapTuple old)
{
	Datum values[] = {ObjectIdGetDatum(reader), ObjectIdGetDatum(relid),
					  columns_to_array(columns)};

	catalog_put(NEEDS, old, values, NULL);
	CommandCounterIncrement();
}

void
needs_forget(Oid reader, const List *kept)
{
	ListCell *cell;

	foreach(cell, needs_of(reader))
		if (!list_member_oid(kept, ((Need *) lfirst(cell))->relid))
			catalog_delete(((Need *) lfirst(cell))->row);
	CommandCounterIncrement();
}

void
needs_move(Oid from, Oid to)
{
	ListCell *cell;

	needs_forget(to, NIL);
	foreach(cell, needs_of(from))
		store_need(to, ((Need *) lfirst(cell))->relid, ((Need *) lfirst(cell))->columns,
				   NULL);
}

/* ---- What logs omit ---- */

Omission
omission_of(Oid relid)
{
	HeapTuple row = catalog_is_current() ? catalog_fetch(OMISSIONS, relid, NULL) : NULL;
	Datum values[OMISSION_FORMER];
	bool isnull[OMISSION_FORMER];

	if (row == NULL)
		return (Omission){0};
	catalog_deform(row, values, isnull);
	return (Omission){array_to_columns(values[OMISSION_COLUMNS - 1]),
					  DatumGetBool(values[OMISSION_HAS_NO_KEY - 1]),
					  DatumGetFullTransactionId(values[OMISSION_WIDENED - 1]),
					  array_to_columns(values[OMISSION_FORMER - 1])};
}

static void
store_omission(Oid relid, Omission omission)
{
	Datum values[] = {
		ObjectIdGetDatum(relid), FullTransactionIdGetDatum(omission.widened),
		BoolGetDatum(omission.has_no_key), columns_to_array(omission.columns),
		columns_to_array(omission.former)};

	catalog_put(OMISSIONS, catalog_fetch(OMISSIONS, relid, NULL), values, NULL);
	CacheInvalidateRelcacheByRelid(relid);
	CommandCounterIncrement();
}

void
omit_forget_log(Oid relid)
{
	HeapTuple row = catalog_is_current() ? catalog_fetch(OMISSIONS, relid, NULL) : NULL;

	if (row != NULL)
		catalog_delete(row);
}

bool
changelog_omits(Oid relid, const Bitmapset *columns)
{
	return log_of(relid).omits && bms_overlap(log_omitted(relid), columns);
}

bool
log_widened_since(Oid relid, const LogPosition *since)
{
	FullTransactionId widened = omission_of(relid).widened;

	return FullTransactionIdIsValid(widened) && !position_sees(since, widened, 0);
}

Bitmapset *
log_lacking(Oid relid)
{
	Omission omission = omission_of(relid);
	ListCell *cell;

	/* A break is pruned after all that committed before it. */
	foreach(cell, state_breaks(relid, NULL))
		if (FullTransactionIdEquals(ROW_OF(BreakRow, lfirst(cell))->xid,
									omission.widened))
			return bms_union(omission.columns, omission.former);
	return omission.columns;
}

/* The log of a view goes through replacements of its query, and is left whole. */
static bool
may_omit(Oid relid)
{
	Log log = log_of(relid);

	if (!OidIsValid(log.table))
	{
		log.has_no_history = options_of(relid).history_retention == 0;
		log.excludes = !bms_is_empty(history_excluded(relid));
	}
	return (log.has_no_history || log.excludes) &&
		   get_rel_relkind(relid) != RELKIND_MATVIEW && catalog_is_current();
}

static Bitmapset *
live_columns(Oid relid)
{
	Bitmapset *columns = NULL;

	for (AttrNumber attnum = class_of(relid).relnatts; attnum > 0; attnum--)
	{
		HeapTuple column = SearchSysCacheAttNum(relid, attnum);

		if (!HeapTupleIsValid(column))
			continue;
		columns = bms_add_member(columns, attnum);
		ReleaseSysCache(column);
	}
	return columns;
}

/* All that the log could do without. */
static Omission
possible_omission(Oid relid, const Omission *present)
{
	Omission possible = {0};
	Bitmapset *excluded;
	ListCell *cell;

	/* A log that keeps history has omitted only what was excluded before the renaming. */
	if (!bms_is_empty(present->columns) && !present->has_no_key && exclusion_lags(relid))
		excluded = bms_add_members(history_excluded(relid), present->columns);
	else if (may_omit(relid))
		excluded = history_excluded(relid);
	else
		return possible;
	possible.has_no_key = options_of(relid).history_retention == 0;
	possible.columns = possible.has_no_key ? live_columns(relid) : bms_copy(excluded);
	foreach(cell, readers_of(relid))
	{
		Oid reader = ((Reader *) lfirst(cell))->oid;
		Need *need = need_of(reader, relid);

		/* A stream declares nothing, and is no relation. */
		if (need != NULL)
			possible.columns = bms_del_members(possible.columns, need->columns);
		else if (get_rel_relkind(reader) == '\0')
			possible.columns = bms_int_members(possible.columns, excluded);
		else
			possible.columns = NULL;
	}
	return possible;
}

/* Log these columns, and with "needs_key" be indexed on the key. */
static void
omit_less(Oid relid, const Bitmapset *needed, bool needs_key)
{
	Omission omission;
	Bitmapset *regained;

	log_lock(relid, LOG_LOCK_HOLD, RowShareLock);
	omission = omission_of(relid);
	if (!bms_overlap(omission.columns, needed) && !(needs_key && omission.has_no_key))
		return;

	/* A running statement would go on with the columns that it began with. */
	changelog_check_settled(list_make1_oid(relid));
	log_lock(relid, LOG_LOCK_OMIT, ShareRowExclusiveLock);
	omission = omission_of(relid);
	regained = bms_intersect(omission.columns, needed);
	if (!bms_is_empty(regained))
	{
		omission.former = log_lacking(relid);
		omission.widened = GetTopFullTransactionId();
	}
	omission.columns = bms_del_members(omission.columns, needed);
	omission.has_no_key &= !needs_key;
	store_omission(relid, omission);

	/* History loses nothing by the columns that are excluded from it. */
	if (!bms_is_subset(regained, history_excluded(relid)) && log_of(relid).active)
		log_end_history(relid);
	else if (!bms_is_empty(regained) && log_of(relid).active)
	{
		/* Without a commit time, the break would never be pruned. */
		commits_note_erasure(relid);
		log_break(relid);
	}

	/* In the middle of a change to the columns, following that will see to it. */
	if (needs_key && layout_fits(relid, log_of(relid).table))
		log_index_key(relid, log_of(relid).table);
}

/* Of the columns that the log omits, those that still exist and that it should not. */
static Bitmapset *
missing_columns(Oid relid, const Omission *omission, const Omission *possible)
{
	return bms_int_members(bms_difference(omission->columns, possible->columns),
						   live_columns(relid));
}

/* Refreshes do best with the keys too, by which they compare rows and report them. */
static Bitmapset *
surplus_columns(Oid relid, const Omission *omission, const Omission *possible)
{
	Bitmapset *surplus = bms_difference(possible->columns, omission->columns);

	if (bms_is_empty(surplus))
		return NULL;
	return bms_del_members(
		surplus, bms_del_members(unique_columns(relid), history_excluded(relid)));
}

bool
omit_follow(Oid relid)
{
	Omission omission = omission_of(relid);
	Omission possible = possible_omission(relid, &omission);
	Bitmapset *missing = bms_is_empty(omission.columns) ?
							 NULL :
							 missing_columns(relid, &omission, &possible);

	if (!bms_is_empty(missing) || (omission.has_no_key && !possible.has_no_key))
		omit_less(relid, missing, !possible.has_no_key);
	return !bms_is_empty(surplus_columns(relid, &omission, &possible)) ||
		   (possible.has_no_key && !omission.has_no_key);
}

/* Under a steady stream of writers, a log is free only now and then. */
static bool
try_to_lock_out_all(Oid log)
{
	for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++)
	{
		if (ConditionalLockRelationOid(log, AccessExclusiveLock))
			return true;
		pg_usleep(1000);
	}
	return false;
}

void
omit_more(Oid relid)
{
	Omission omission;
	Omission possible;
	Bitmapset *surplus;

	/* The first lock keeps the relation's options as they are. */
	if (!ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock) ||
		!log_try_lock(relid, LOG_LOCK_HOLD, ExclusiveLock) ||
		!OidIsValid(log_of(relid).table) || !layout_fits(relid, log_of(relid).table))
		return;
	omission = omission_of(relid);
	possible = possible_omission(relid, &omission);
	surplus = surplus_columns(relid, &omission, &possible);
	if (!bms_is_empty(surplus))
	{
		omission.columns = bms_union(omission.columns, surplus);
		store_omission(relid, omission);
	}
	if (possible.has_no_key && !omission.has_no_key &&
		try_to_lock_out_all(log_of(relid).table))
	{
		omission.has_no_key = true;
		store_omission(relid, omission);
		log_index_key(relid, log_of(relid).table);
	}
}

static bool
has_virtual_column(Oid relid, const Bitmapset *columns)
{
	for (int attnum = -1; (attnum = bms_next_member(columns, attnum)) >= 0;)
	{
		char generated = get_attgenerated(relid, (AttrNumber) attnum);

		if (generated != '\0' && generated != ATTRIBUTE_GENERATED_STORED)
			return true;
	}
	return false;
}

/* What a view has said counts again whenever the log can omit, so it must stay true. */
bool
reader_must_declare(Oid reader, Oid relid)
{
	return may_omit(relid) || need_of(reader, relid) != NULL;
}

bool
reader_is_served(Oid reader, Oid relid, const Bitmapset *columns)
{
	Need *need = need_of(reader, relid);

	return (need == NULL || bms_is_subset(columns, need->columns)) &&
		   !changelog_omits(relid, columns);
}

void
reader_declare(Oid reader, Oid relid, const Bitmapset *columns)
{
	Need *need = need_of(reader, relid);

	/* A virtual column is computed from others as the log is read. */
	if (has_virtual_column(relid, columns))
		columns = live_columns(relid);
	if (need != NULL && bms_equal(need->columns, columns))
		return;
	store_need(reader, relid, columns, need ? need->row : NULL);
	if (need != NULL && !bms_is_subset(columns, need->columns))
		reader_advance(reader, NULL);
	omit_less(relid, columns, false);
	track_later(list_make1_oid(relid));
}
