/*
 * apply.h
 *		Writing the differences between multisets of rows into a table.
 *
 * Views and operator state are both written through this interface.
 */
#ifndef PROTONBASE_APPLY_H
#define PROTONBASE_APPLY_H

#include "utils/relcache.h"

#include "rows/rows.h"

/* ---- locator.c: the index through which rows are found ---- */

extern void locator_ensure(Oid relid, const Key *key);
extern void locator_give_way(Oid relid, const Key *key);
extern void locator_drop_all(Oid relid);

/*
 * ---- target.c: a table whose rows are found by a key, and changed ----
 *
 * It is read under the active snapshot.  Changes show, to seeks and queries alike, from
 * the next target_flush().
 */
typedef struct Target Target;

typedef struct TargetCounts
{
	int64 inserted;
	int64 deleted;
} TargetCounts;

extern void target_flush(Target *target);
extern TargetCounts target_close(Target *target);

/* Attribute numbers of the columns that unique indexes will check. */
extern const Bitmapset *target_unique_columns(const Target *target);

/* Start on the stored rows whose key is that of "row", found in it by "key". */
extern void target_seek(Target *target, const Key *key, TupleTableSlot *row);
extern TupleTableSlot *target_next(Target *target);

/* The stored rows that have one of these distinct keys. */
extern Bag *target_fetch(Target *target, Bag *keys);

/* "stored" is a row that a seek has found, with its address. */
extern void target_insert(Target *target, TupleTableSlot *row);
extern void target_delete(Target *target, TupleTableSlot *stored);
extern void target_update(Target *target, TupleTableSlot *stored, TupleTableSlot *row);

/* A RowSink that inserts. */
extern void sink_into_target(TupleTableSlot *row, void *target);

/* ---- table.c: changes go into the table; the caller holds the refresh lock ---- */

/* If "record" is given, the changes are added to it, not netted. */
extern Target *target_open(BagPool *bags, Oid relid, const Key *key, Delta *record);

/* Make what has been written so far visible to the active snapshot. */
extern void see_own_writes(void);

/* ---- overlay.c: changes stay in the current memory context, within the budget ---- */

typedef struct Overlay Overlay;

/* Like target_open().  *result outlives the target.  Gives up if there is no index. */
extern Target *target_open_overlay(BagPool *bags, Oid relid, const Key *key,
								   Delta *record, Overlay **result);
extern bool overlay_hides(const Overlay *overlay, ItemPointer address);
extern void overlay_added(const Overlay *overlay, RowSink sink, void *arg);
extern TupleDesc overlay_columns(const Overlay *overlay);

/* Hide all the table's own rows at once.  A target does not record that. */
extern void overlay_hide_table(Overlay *overlay);
extern bool overlay_hides_table(const Overlay *overlay);

/* A copy, to be read alone.  It outlasts the snapshot if it "fits": has no TOAST pointer.
 */
extern Overlay *overlay_copy(const Overlay *overlay);
extern bool overlay_fits(const Overlay *overlay, int64 bytes);

/* ---- merge.c: bringing a target to the wanted rows; each ends with a flush ---- */

typedef struct Merge Merge;

extern Merge *merge_begin(Target *target, Bag *keys);
extern void merge_add(TupleTableSlot *row, void *merge);
extern void merge_end(Merge *merge);
extern void target_replace(Target *target, Bag *keys, Bag *rows);
extern void target_patch(Target *target, Bag *rows, const List *attnos);
extern void target_apply(Target *target, const Delta *delta);
extern void report_missing_row(const char *view);

#endif
