/*
 * target.h
 *		What the files of this folder share about an open target.
 */
#ifndef PROTONBASE_TARGET_H
#define PROTONBASE_TARGET_H

#include "nodes/execnodes.h"

#include "apply/apply.h"
#include "changelog/changelog.h"

typedef struct Locator Locator;

struct Target
{
	Relation relation;
	const Key *key;
	Locator *locator; /* opened by the first seek */
	EState *estate;
	ResultRelInfo *indexes;
	Key *unique;	/* the columns of unique indexes, by image */
	Bag *postponed; /* inserts wait here until the deletes are done */
	TupleTableSlot *written;
	LogWriter *log;
	Delta *record;
	TargetCounts counts;
	bool met_own_row; /* our transaction has changed these rows before */
};

extern Locator *locator_open(Relation relation, const Key *key);
extern void locator_seek(Locator *locator, const Key *key, TupleTableSlot *row);
extern TupleTableSlot *locator_next(Locator *locator);
extern void locator_close(Locator *locator);

/* image.c */
extern bool type_has_rows(Oid type);
extern uint32 image_hash(Datum value, const KeyColumn *column);
extern bool image_equal(Datum a, Datum b, const KeyColumn *column);

#endif
