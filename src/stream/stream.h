/*
 * stream.h
 *		Changes as events: by period, through durable streams, and by refresh.
 */
#ifndef PROTONBASE_STREAM_H
#define PROTONBASE_STREAM_H

extern void stream_init(void);

/* Before commit: raise an error if a read of a stream has left events unseen. */
extern void streams_check_delivery(void);

/* Drop the streams of a relation that the server is about to drop. */
extern void streams_before_drop(Oid relid);

/* Give the streams of a role to another, or with InvalidOid drop them. */
extern void streams_disown(Oid owner, Oid heir);

/* Raise an error if the role owns a stream in this database. */
extern void streams_before_drop_role(Oid role);

/* After ALTER TABLE: pg_restore --disable-triggers must not keep streams from us. */
extern void streams_after_alter(Oid relid);

#endif
