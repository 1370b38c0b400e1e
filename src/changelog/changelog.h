/*
 * changelog.h
 *		One change log for each tracked relation, and its readers.
 *
 * The log of a relation covers what SELECT reads from it, partitions and
 * inheritance children included.  Where changes could not be recorded, the log
 * is "cut": a reader whose position lies before a cut cannot catch up from it.
 */
#ifndef PROTONBASE_CHANGELOG_H
#define PROTONBASE_CHANGELOG_H

#include "executor/tuptable.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

extern void changelog_init(void);

/* ---- Tracking ---- */

/* Why changes to this relation cannot be captured ("unlogged table"), or NULL. */
extern const char *changelog_obstacle(Oid relid);

/*
 * Start or stop tracking a relation, according to whether anything needs its
 * log: a reader, its access method, history_retention or refresh_mode.
 */
extern void changelog_sync(Oid relid);

/* Record that the relation's rows changed in a way that the log does not show. */
extern void changelog_cut(Oid relid);

/*
 * Raise an error if a statement of ours is still changing one of these
 * relations, so that it may hold rows that its log does not have yet.
 */
extern void changelog_check_settled(List *relids);

/* ---- Positions ---- */

typedef struct LogPosition LogPosition;

/* The position that has seen just what the snapshot sees, our own writes included. */
extern LogPosition *log_position_of(Snapshot snapshot);
extern Datum log_position_to_datum(const LogPosition *position); /* a bigint[] */
extern LogPosition *log_position_from_datum(Datum datum);

/* ---- Readers: views and streams, named by OID, which hold logs back ---- */

/*
 * Create the reader, or give it new inputs, with no position.  Starts tracking
 * the inputs, and stops tracking those that nothing needs any more.
 */
extern void reader_register(Oid reader, List *relids);
extern void reader_forget(Oid reader);
extern List *reader_inputs(Oid reader);

/*
 * Call this before taking the snapshot that becomes a reader's first position.
 * Changes that a snapshot taken afterwards misses are sure to be in the logs.
 */
extern void reader_start(Oid reader);

/* The latest position, or NULL if the reader has none that it can catch up from. */
extern LogPosition *reader_position(Oid reader);

/*
 * Move the reader to log_position_of(snapshot); with NULL, take its position
 * away.  If this is a first position and the snapshot is older than
 * reader_start(), reader_position() will return NULL unless nothing was missed.
 */
extern void reader_advance(Oid reader, Snapshot snapshot);

/* ---- Reading ---- */

typedef struct LogScan LogScan;

/*
 * Scan, in no order, the changes that "snapshot" sees and "since" has not seen.
 * Each row comes in a slot of the relation's own row type, with *sign +1 or -1;
 * columns outside "columns" (attribute numbers) may be left NULL.  The slot is
 * valid until the next call, and NULL at the end or at a cut.
 */
extern LogScan *changelog_scan_begin(Relation relation, const Bitmapset *columns,
									 const LogPosition *since, Snapshot snapshot);
extern TupleTableSlot *changelog_scan_next(LogScan *scan, int *sign);
extern bool changelog_scan_was_cut(const LogScan *scan);
extern void changelog_scan_end(LogScan *scan);

/*
 * How many rows that scan would return, counting no further than "limit", or
 * -1 if it would meet a cut on the way.  Does not open the relation itself.
 */
extern int64 changelog_pending(Oid relid, const LogPosition *since, Snapshot snapshot,
							   int64 limit);

/* ---- Writing ---- */

typedef struct LogWriter LogWriter;

/* NULL if the relation is not tracked.  Slots have the relation's row type. */
extern LogWriter *changelog_writer_open(Relation relation);
extern void changelog_write(LogWriter *writer, TupleTableSlot *row, int sign);
extern void changelog_writer_close(LogWriter *writer);

#endif
