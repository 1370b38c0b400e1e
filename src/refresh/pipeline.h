/*
 * pipeline.h
 *		What the files that deal with several views at once share.
 */
#ifndef PROTONBASE_REFRESH_PIPELINE_H
#define PROTONBASE_REFRESH_PIPELINE_H

#include "nodes/plannodes.h"

#include "refresh/internal.h"

/* history.c */
extern int64 refresh_history_next_id(void);

/* all.c */
extern void refresh_all_init(void);

/* graph.c */
extern bool oid_set_has(const List *set, Oid oid);
extern List *graph_upstream(Oid view);
extern List *graph_closure(Oid view);

/* batch.c */
extern List *refresh_tolerantly(const List *views);

/* oncommit.c */
extern void on_commit_request_view(Oid view);

/* turn.c */
extern void turn_before_statement(Node *stmt);

/* observed.c */
extern void observe_query(const PlannedStmt *query);
extern void observe_bodies(const ViewPlan *plan);
extern void refresh_observed(Refresh *refresh);

/* watchers.c */
extern void watchers_init(void);
extern void watchers_invalidate(void);
extern List *watchers_affected(const List *written, const List *due);
extern List *watchers_around(Oid relid);
extern List *watchers_members(void);

/* activity.c */
extern void activity_note_success(Oid view);
extern void activity_confirm(const ViewState *state, TimestampTz as_of);

/* failures.c */
typedef struct Failure
{
	Oid database;
	Oid view;
	int64 id;
	TimestampTz started_at;
	int64 duration; /* microseconds */
	char error[ERROR_LENGTH];
} Failure;

extern void failures_init(void);
extern void clip_error(char *buffer, const ErrorData *error);
extern void failure_record(Oid view, TimestampTz started_at, const ErrorData *error);
extern List *failure_list(void);

/* saved.c */
typedef struct SavedFile
{
	const char *path;
	int32 format; /* changes with the layout of a record */
	Size record_size;
	Size former_size; /* in the format before, if that only lacks the last fields */
} SavedFile;

extern void saved_write(const SavedFile *saved, const List *records);
extern void saved_read(const SavedFile *saved, int limit,
					   void (*load)(void *record, int number));

/* outlook.c */
typedef struct Outlook
{
	const char *obstacle; /* why it cannot be maintained, or NULL */
	bool is_redefined;	  /* the same inputs may no longer give its rows */
	bool lacks_inputs;	  /* it could read a log that it does not */
	bool is_behind_clock; /* time may have carried a row across a bound */
	bool may_run;		  /* its owner is known to have the privileges */
} Outlook;

/* How much to find out; each includes those before it, and costs more. */
typedef enum Depth
{
	DEPTH_PLAN,
	DEPTH_ENVIRONMENT, /* this and the next read tables, under the active snapshot */
	DEPTH_CLOCK
} Depth;

extern Outlook view_outlook(const ViewState *state, Depth depth);

/* backlog.c */
typedef struct HTAB Survey;

extern Survey *survey_begin(MemoryContext context);
extern TimestampTz view_oldest_missing(Survey *survey, Oid view, Snapshot snapshot);
extern int64 view_pending_changes(const ViewState *state, Snapshot snapshot);

#endif
