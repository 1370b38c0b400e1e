/*
 * stream.h
 *		Changes as events: by period, through durable streams, and by refresh.
 */
#ifndef PROTONBASE_STREAM_H
#define PROTONBASE_STREAM_H

/* Drop the streams of a relation that the server is about to drop. */
extern void streams_before_drop(Oid relid);

#endif
