/*
 * internal.h
 *		What the files of this folder share.
 */
#ifndef PROTONBASE_REFRESH_INTERNAL_H
#define PROTONBASE_REFRESH_INTERNAL_H

#include "catalog/extension.h"
#include "changelog/settle.h"
#include "delta/delta.h"
#include "refresh/refresh.h"

typedef enum RefreshAction
{
	ACTION_NOOP,
	ACTION_INCREMENTAL,
	ACTION_FULL
} RefreshAction;

typedef struct Guard Guard;

/* One refresh of one view. */
typedef struct Refresh
{
	Oid view;
	ViewPlan *plan;
	ViewState *state;
	LogPosition *position; /* NULL if it has none to catch up from */
	bool without_logs;	   /* it may neither read the logs nor take a position */
	TimestampTz started_at;
	struct Freeze *freeze; /* NULL without frozen_where */
	Oid caller;			   /* who asked for it */
	Guard *guard;		   /* while one watches the delta */

	/* What it did. */
	RefreshAction action;
	const char *reason;
	const char *obstacle; /* in the present rows, that no delta can get past; or NULL */
	int64 changes_read;
	TargetCounts written;
} Refresh;

/* refresh.c */
extern void report_concurrent_refresh(Oid view);
extern bool role_may_refresh(Oid role, Oid view);
extern bool view_overtook_snapshot(const ViewState *latest);
extern bool refresh_prepare(Oid view);
extern void refresh_run(Refresh *refresh, TimestampTz as_of, bool record_noop);
extern TimestampTz through_upstream(const ViewPlan *plan, TimestampTz as_of);

/* notify.c */
extern void notify_init(void);
extern void notify_at_commit(Oid view);

/* owner.c */
extern void owner_init(void);
extern char *settings_capture(void);

/* manage.c */
extern bool is_managed(Oid relid);
extern ViewState *managed_state(Oid view);
extern void view_open_to_inspect(Oid view, bool runs_query);
extern ViewPlan *view_plan_with_state(Oid view, List **state_tables);
extern List *view_wanted_inputs(const ViewPlan *plan, int level);
extern void view_track_inputs(const ViewPlan *plan);
extern bool view_is_tracked(const ViewPlan *plan);
extern void view_drop_state(ViewState *state);
extern void view_fix_settings(Oid view);

/* search_path.c */
extern void view_pin_search_path(Oid view);

/* environment.c */
#define ENVIRONMENT_REASON                                                               \
	"a function, collation, file or setting under the view has changed"

typedef enum EnvironmentChange
{
	ENVIRONMENT_SAME,
	ENVIRONMENT_CHANGED,
	ENVIRONMENT_FIRST_SEEN
} EnvironmentChange;

/* Store the checksum of the present one.  If it has changed, the caller must recompute.
 */
extern EnvironmentChange environment_record(ViewPlan *plan);
extern bool environment_has_changed(ViewPlan *plan, Snapshot snapshot);
extern void environment_forget(Oid view);

/* observed.c */
extern void observed_forget(Oid view);

/* strategy.c */
extern void strategy_init(void);
extern const char *strategy_forbids_delta(const Refresh *refresh);
extern const char *strategy_survey_logs(const Refresh *refresh, List **changed);
extern const char *strategy_read_changes(Refresh *refresh, Evaluation *eval,
										 const List *changed);

/* guard.c: for a plan with no obstacle */

/*
 * Like attempt().  But if the delta takes too long, it is undone and the view recomputed,
 * which leaves the refresh with ACTION_FULL and a reason.
 */
extern ErrorData *guard_attempt(Refresh *refresh, void (*delta)(void *), void *arg);

/* The delta calls this once it has counted its changes. */
extern void guard_note_changes(Refresh *refresh);

/* refresh_fully(), with a record of what it took. */
extern void guard_recompute(Refresh *refresh);
extern void guard_forget(Oid view);

/*
 * culprit.c: raise an error again, after the work that it ended has been undone.  If a
 * pending change is its cause, the detail says which.  Call this as the view's owner.
 */
extern void rethrow_with_culprit(Refresh *refresh, ErrorData *error);

/* sinks.c: view_feed_sinks(), with an error that names its cause */
extern void refresh_feed_sinks(Refresh *refresh);

/* incremental.c, full.c */
extern bool refresh_incrementally(Refresh *refresh);
extern void refresh_fully(Refresh *refresh);

/* idle.c */
extern void idle_init(void);
extern bool transaction_is_idle(void);
extern void transaction_stays_idle(void);

/* postpone.c */
extern void postpone_init(void);
extern bool postpone_refresh(const List *views);
extern void postpone_tracking(Oid view);
extern bool is_postponed(Oid view);
extern void postponed_check_read(Oid view);
extern List *postponed_take_views(void);
extern void postponed_track(void);

/* history.c */
extern void refresh_history_add(const Refresh *refresh, const LogPosition *before,
								const LogPosition *after);
extern void refresh_history_forget(Oid view);
extern PastRefresh *refresh_history_latest(const ViewState *state, Snapshot snapshot);

/* oncommit.c */
extern void on_commit_init(void);
extern List *on_commit_watchable(Oid view, const List *relids, int level);

/* activity.c */
extern void activity_init(void);

#endif
