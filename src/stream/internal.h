/*
 * internal.h
 *		What the files of this folder share.
 */
#ifndef PROTONBASE_STREAM_INTERNAL_H
#define PROTONBASE_STREAM_INTERNAL_H

#include "fmgr.h"

#include "changelog/changelog.h"

/* ---- changes.c: arguments that must not be null ---- */

extern void require_argument(FunctionCallInfo fcinfo, int argument, const char *name);
extern char *text_argument(FunctionCallInfo fcinfo, int argument, const char *name);

/* ---- events.c: changes as rows of (op, committed_at, xid, data) ---- */

typedef enum EventMode
{
	EVENTS_RETRACT,
	EVENTS_UPSERT,
	EVENTS_APPEND
} EventMode;

/* Raises an error for an unknown mode, or one that the relation cannot have. */
extern EventMode event_mode(const char *name, Relation relation);

typedef struct EventWriter EventWriter;

/* Start the result of a set-returning function.  Applies privileges and row security. */
extern EventWriter *events_begin(FunctionCallInfo fcinfo, Relation relation,
								 EventMode mode);

/*
 * Return the net effect of each transaction in the scan, until the result has
 * "enough" rows.  Returns false if that left some unread.  Sets *last, if given,
 * to the commit time of each transaction that it reads.  The caller checks for a cut.
 */
extern bool events_from_log(EventWriter *writer, LogScan *scan, int64 enough,
							TimestampTz *last);

/* Return every row that the snapshot sees as an insertion. */
extern void events_from_rows(EventWriter *writer, Snapshot snapshot, TimestampTz time);

extern void events_end(EventWriter *writer);

/* ---- registry.c: the catalog of streams ---- */

typedef struct Stream
{
	NameData name;
	Oid relid;
	NameData mode;

	/* The rest is not dumped, so after a restore "reader" is InvalidOid. */
	Oid reader;
	Oid owner;
	TimestampTz read_until;		/* DT_NOBEGIN while its initial rows are to come */
	FullTransactionId began_in; /* the transaction that gave it its first position */
} Stream;

/* Only one transaction at a time may change a stream.  Lock its relation first. */
extern void stream_lock(const char *name);

/* Its latest state, or NULL. */
extern Stream *stream_find(const char *name);

/* The same, and ours until the transaction ends. */
extern Stream *stream_acquire(const char *name);
extern void stream_insert(const Stream *stream);
extern void stream_update(const Stream *stream);
extern void stream_delete(const Stream *stream);

#endif
