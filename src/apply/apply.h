/*
 * apply.h
 *		Multisets of rows, and writing their differences into a table.
 *
 * Views and operator state are both written through this interface.
 */
#ifndef PROTONBASE_APPLY_H
#define PROTONBASE_APPLY_H

#include "executor/tuptable.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"
#include "utils/tuplestore.h"
#include "utils/typcache.h"

typedef void (*RowSink)(TupleTableSlot *row, void *arg);

/* ---- key.c: comparing rows by some of their columns ---- */

/* No more columns than this go into a hash: a function takes only so many. */
#define MAX_HASHED_COLUMNS 64

typedef struct KeyColumn
{
	AttrNumber attno;
	Oid collation;
	TypeCacheEntry *type;
	bool has_rows;	 /* values are, or contain, composites */
	bool hash_image; /* hash it by image, however it is compared */
} KeyColumn;

/* NULL matches NULL.  Other values match by equality, or else by binary image. */
typedef struct Key
{
	bool by_image;
	bool fits_index; /* values are known to be short enough for a btree */
	bool is_unique;	 /* in its table, whenever rows are patched or replaced by it */
	int ncolumns;
	KeyColumn columns[FLEXIBLE_ARRAY_MEMBER];
} Key;

extern Key *key_create(TupleDesc desc, List *attnos, bool by_image);
extern Key *key_whole_row(TupleDesc desc);
extern Key *key_leading(const Key *key);
extern List *key_attnos(const Key *key);
extern uint32 key_hash(const Key *key, TupleTableSlot *row);
extern uint32 key_sort_value(const Key *key, TupleTableSlot *row);
extern bool key_match(const Key *a, TupleTableSlot *row_a, const Key *b,
					  TupleTableSlot *row_b);
extern bool key_column_matches(const Key *key, int column, TupleTableSlot *a,
							   TupleTableSlot *b);
extern List *attno_range(int first, int count);

/* ---- budget.c: limits on work for which there is another way ---- */

/* Whoever sets a budget catches this error, whose message is a reason to show users. */
#define ERRCODE_OVER_BUDGET MAKE_SQLSTATE('5', '4', 'V', '0', '1')
#define QUERY_IS_CHEAPER "so much has changed that the query is cheaper"

/* What is left.  Wherever a budget is passed, NULL means no limit. */
typedef struct Budget
{
	int64 memory; /* bytes */
	double cost;  /* in the planner's units */
} Budget;

extern void budget_give_up(const char *reason);
extern void budget_take_memory(Budget *budget, int64 bytes);
extern void budget_spend(Budget *budget, double cost);

/* ---- bag.c: multisets that spill to disk ---- */

/* Bags that end together.  They go into the context that was current as it began. */
typedef struct BagPool
{
	MemoryContext context;
	Budget *budget; /* charged for their rows, even those that spill */
	List *open;
} BagPool;

typedef struct Bag
{
	BagPool *pool;
	TupleDesc desc;
	int64 count;
	int64 bytes;
	Tuplestorestate *store; /* NULL until needed */
} Bag;

typedef struct BagScan
{
	Bag *bag;
	int pointer;
	TupleTableSlot *row; /* NULL after the last */
} BagScan;

/* How a multiset changed: new = old + inserted - deleted. */
typedef struct Delta
{
	Bag *inserted;
	Bag *deleted;
} Delta;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): scan is the name being declared */
#define foreach_row(scan, bag) for (BagScan scan = bag_scan(bag); bag_next(&scan);)

extern BagPool *bag_pool_begin(Budget *budget);
extern void bag_pool_end(BagPool *pool);
extern Bag *bag_create(BagPool *pool, TupleDesc desc);
extern void bag_clear(Bag *bag);
extern Tuplestorestate *bag_store(Bag *bag);
extern void bag_add(Bag *bag, TupleTableSlot *row);
extern void bag_add_columns(Bag *bag, TupleTableSlot *row, const List *attnos);
extern void bag_add_all(Bag *bag, Bag *rows);
extern Bag *bag_union(Bag *a, Bag *b);
extern Bag *bag_project(Bag *bag, const List *attnos);
extern BagScan bag_scan(Bag *bag);
extern bool bag_next(BagScan *scan);
extern TupleDesc desc_project(TupleDesc desc, const List *attnos);
extern Delta *delta_create(BagPool *pool, TupleDesc desc);
extern void sink_into_bag(TupleTableSlot *row, void *bag);

static inline int64
delta_size(const Delta *delta)
{
	return delta->inserted->count + delta->deleted->count;
}

/* ---- sorter.c: bringing like rows together ---- */

typedef struct Sorter Sorter;

extern Sorter *sorter_begin(TupleDesc desc);
extern void sorter_put(Sorter *sorter, int64 bucket, int64 tag, TupleTableSlot *row);
extern TupleTableSlot *sorter_next(Sorter *sorter, int64 *bucket, int64 *tag);
extern void sorter_end(Sorter *sorter);

/* ---- tally.c: netting ---- */

typedef struct Tally Tally;

extern Tally *tally_begin(TupleDesc desc, const Key *key);
extern void tally_add(Tally *tally, TupleTableSlot *row, int64 weight);
extern void tally_add_all(Tally *tally, Bag *rows, int64 weight);
extern TupleTableSlot *tally_next(Tally *tally, int64 *weight);
extern void delta_net(Delta *delta);
extern Bag *bag_minus(Bag *bag, Bag *part);
extern Bag *bag_distinct(Bag *bag, const Key *key);

/* ---- pair.c: matching a delta's rows by key ---- */

/* Either row may be NULL. */
typedef void (*PairVisitor)(TupleTableSlot *deleted, TupleTableSlot *inserted, void *arg);

extern void delta_pair(const Delta *delta, const Key *key, PairVisitor visit, void *arg);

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
