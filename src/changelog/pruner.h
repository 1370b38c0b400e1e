/*
 * pruner.h
 *		One pass over a log to remove rows from it, as prune.c conducts it.
 */
#ifndef PROTONBASE_PRUNER_H
#define PROTONBASE_PRUNER_H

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
	bool patient;	 /* abandons none, not even one that will meet a cut */
	int64 removed;
	bool changed;
} Pruner;

/* expire.c */
extern Pruner *pruner_open(Oid relid);
extern void pruner_abandon_laggards(Pruner *pruner, int64 limit);
extern void pruner_expire(Pruner *pruner, TimestampTz cutoff);
extern void pruner_close(Pruner *pruner);

/* compact.c: these open pruners of their own */
extern void log_rewrite(Oid relid);
extern void log_compact(Oid relid, int64 limit);
extern bool log_index_packs(Oid relid);

#endif
