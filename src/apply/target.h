/*
 * target.h
 *		What the files of this folder share about an open target.
 */
#ifndef PROTONBASE_TARGET_H
#define PROTONBASE_TARGET_H

#include "storage/lockdefs.h"

#include "apply/apply.h"

typedef struct Locator Locator;

/* These have the contracts of the target_ functions.  "seek" and "finish" may be NULL. */
typedef struct TargetKind
{
	size_t size; /* of the struct that begins with a Target */
	LOCKMODE lockmode;
	void (*seek)(Target *target, const Key *key, TupleTableSlot *row);
	TupleTableSlot *(*next)(Target *target);
	void (*insert)(Target *target, TupleTableSlot *row);
	void (*delete)(Target *target, TupleTableSlot *stored);
	void (*update)(Target *target, TupleTableSlot *stored, TupleTableSlot *row);
	void (*flush)(Target *target);
	void (*finish)(Target *target);
} TargetKind;

struct Target
{
	const TargetKind *kind;
	BagPool *bags;
	Relation relation;
	TupleDesc desc;
	const Key *key;
	Bitmapset *unique_columns;
	Locator *locator;		/* opened by the first seek... */
	const Key *locator_key; /* ...for "key", or for no columns */
	Delta *record;
	TargetCounts counts;
};

/* target.c */
extern void *target_allocate(const TargetKind *kind, BagPool *bags, Oid relid,
							 const Key *key, Delta *record);
extern void target_note_change(Target *target, TupleTableSlot *row, int sign);
extern void target_seek_all(Target *target);

/* locator.c */
extern bool locator_is_usable(Relation relation, const Key *key);
extern Locator *locator_open(Relation relation, const Key *key);
extern void locator_seek(Locator *locator, const Key *key, TupleTableSlot *row);
extern TupleTableSlot *locator_next(Locator *locator);
extern void locator_close(Locator *locator);

#endif
