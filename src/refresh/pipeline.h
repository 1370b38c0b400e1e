/*
 * pipeline.h
 *		What the files that deal with several views at once share.
 */
#ifndef PROTONBASE_REFRESH_PIPELINE_H
#define PROTONBASE_REFRESH_PIPELINE_H

#include "refresh/internal.h"

/* graph.c */
extern List *graph_upstream(Oid view);
extern List *graph_order(const List *views);
extern List *graph_closure(Oid view);

/* oncommit.c */
extern List *on_commit_views(const List *written);

/* activity.c */
extern void activity_note_success(Oid view);
extern void activity_confirm(const ViewState *state, TimestampTz as_of);

/* backlog.c */
extern Backlog view_backlog(Oid view, Snapshot snapshot, List **known);

#endif
