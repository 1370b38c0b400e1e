/*
 * pruner.h
 *		One pass over a log to remove rows from it, for prune.c and erase.c.
 */
#ifndef PROTONBASE_PRUNER_H
#define PROTONBASE_PRUNER_H

#include "utils/tuplestore.h"

#include "changelog/internal.h"

/* What a row takes beyond its tuple: a line pointer and two index entries. */
#define ROW_OVERHEAD 48

typedef struct Pruner
{
	LogRow state;
	Relation log;
	Snapshot snapshot;
	LogCursor cursor;
	List *holding;	 /* the Readers whose changes stay */
	List *abandoned; /* and those whose changes need not */
	List *laggards;	 /* those abandoned for having too much to read */
	int64 excess;	 /* bytes held beyond max_log_size, if positive */
	int64 removed;
	bool changed;
} Pruner;

/* size.c */
extern int64 log_size_limit(void);
extern int64 log_contents(Relation log, int64 enough);
extern int64 log_row_bytes(TupleTableSlot *row);

/* expire.c */
extern Pruner *pruner_open(Oid relid);
extern void pruner_expire(Pruner *pruner, TimestampTz cutoff);
extern bool pruner_find_unseen(Pruner *pruner, const Reader *reader,
							   FullTransactionId xid);
extern void pruner_note_loss(Pruner *pruner, FullTransactionId xid);
extern void pruner_close(Pruner *pruner);

/* compact.c: no pruner may be open on the log */
extern void log_refill(Oid relid, Tuplestorestate *rows, AppendMode mode);
extern void log_compact(Oid relid, int64 contents);
extern void log_index_packs(Oid relid);

#endif
