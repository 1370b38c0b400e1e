/*
 * order.h
 *		What order.c and unique.c share.
 */
#ifndef PROTONBASE_REVERT_ORDER_H
#define PROTONBASE_REVERT_ORDER_H

#include "executor/executor.h"

#include "revert/internal.h"

/* A unique index that the updates may change. */
typedef struct UniqueIndex
{
	Bitmapset *columns; /* those of the updated ones that its entries depend on */
	ExprState *predicate;
	ProjectionInfo *projection;
	Key *key; /* of all columns of an entry */
	bool nulls_conflict;
	TupleTableSlot *other; /* for an entry of the two below */
	HashedRows *held;	   /* entries before the updates; a weight numbers its Move */
	HashedRows *wanted;	   /* and after them */

	/* A spare is a logged row whose entry is in neither.  These are made on demand. */
	HashedRows *spares; /* one for each row that has any, by key */
	List *any_spares;	/* the first few */
	HashedRows *lent;	/* the entries on which Moves have been parked */
} UniqueIndex;

typedef enum MoveState
{
	MOVE_PENDING,
	MOVE_WAITING, /* for its blockers */
	MOVE_PARKED,  /* likewise, but out of the way */
	MOVE_DONE
} MoveState;

/* An update that changes a column of some UniqueIndex. */
typedef struct Move
{
	int number; /* its place among the moves */
	MinimalTuple old;
	MinimalTuple new;
	List *blockers;	 /* the Moves that hold its new entries */
	List *contested; /* the indexes in which another wants its old entry */
	MoveState state;
} Move;

typedef struct Ordering
{
	const Job *job;
	const Reversal *reversal;
	int spare;
	EState *estate;
	TupleTableSlot *wide;
	TupleTableSlot *row; /* for either side of a Move */
	TupleTableSlot *parked;
	TupleTableSlot *version;
	List *uniques;
	List *moves;
	Bag *moved; /* their new rows */
	List *steps;
} Ordering;

/* ---- unique.c ---- */

/* Fill ordering->uniques. */
extern void find_uniques(Ordering *ordering);

/* The row's entry, until the next call; NULL if it has none that could conflict. */
extern TupleTableSlot *entry_of(Ordering *ordering, UniqueIndex *unique,
								TupleTableSlot *row);

/* The latest equal entry that was added; NULL if there is none, or for NULL. */
extern HashedRow *find_entry(UniqueIndex *unique, HashedRows *entries,
							 TupleTableSlot *entry);

/* Add the row's entry, if it has one, with the move's number as its weight. */
extern void add_entry(Ordering *ordering, UniqueIndex *unique, HashedRows *entries,
					  const Move *move, TupleTableSlot *row);

#endif
