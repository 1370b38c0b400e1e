/*
 * stream.h
 *		Changes as events: by period, through durable streams, and by refresh.
 */
#ifndef PROTONBASE_STREAM_H
#define PROTONBASE_STREAM_H

extern void stream_init(void);

#endif
