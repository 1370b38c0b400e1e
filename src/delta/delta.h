/*
 * delta.h
 *		Working out how a view must change.
 *
 * A ViewPlan is compiled once and never changes.  An Evaluation of it finds the view's
 * change, which a refresh then writes, and a fresh read lays over the stored rows.  Call
 * this folder as the view's owner, under the view's settings.
 */
#ifndef PROTONBASE_DELTA_H
#define PROTONBASE_DELTA_H

#include "nodes/parsenodes.h"

#include "apply/apply.h"
#include "changelog/changelog.h"
#include "delta/query/query.h"

extern void delta_init(void);

/* ---- plan.c ---- */

/* A compiled view.  It stays valid, and its tables locked, until the transaction ends. */
typedef struct ViewPlan
{
	Oid view;
	const char *obstacle; /* why it cannot be maintained, or NULL */
	const char *remedy;	  /* a way past it that leaves the query alone, or NULL */
	Oid denied;			  /* the table, if that is for lack of the TRIGGER privilege */
	List *tables;		  /* the relations whose rows it reads, in order of OID */
	int64
		fingerprint; /* changes with its operators, and the definitions that they name */
	bool depends_on_settings;
	bool parses_times; /* from text, which may turn out to read the clock */
	bool reads_clock;
	bool reads_past;
	bool is_outdated; /* there are better methods, but the state does not fit them */
	struct PlanDetail *detail;
} ViewPlan;

extern ViewPlan *view_plan(Oid view);
extern ViewPlan *view_plan_literal(Oid view);
extern ViewPlan *query_plan(Query *query);
extern TimestampTz plan_clock(const ViewPlan *plan);
extern void plan_check_privileges(const ViewPlan *plan);
extern bool plan_functions_were_changed(const ViewPlan *plan);

/* ---- environment.c ---- */

/*
 * With the fingerprint, this changes whenever the same rows could give another result.
 * For a plan with no obstacle, under the active snapshot, and before evaluating it.
 * "settings" spells out the values of those that a result can depend on.
 */
extern int64 plan_environment(ViewPlan *plan, const char *settings);

/* Lock and return the relations that the bodies of its functions can be seen to read. */
extern List *plan_function_relations(const ViewPlan *plan);

/* Are there any, or does a body compute its queries? */
extern bool plan_functions_may_read(const ViewPlan *plan);

/* ---- cost.c ---- */

/*
 * A rough measure, above zero, of the rows that recomputing handles.  Unless "anew", it
 * may date from the last time that the plan's tables were analyzed.
 */
extern double plan_size(ViewPlan *plan, bool anew);

/* ---- constraints.c ---- */

typedef struct Constraints
{
	List *holding; /* opaque numbers, to be stored with the position */
	bool all_hold; /* every key that the plan relies on, under the active snapshot */
	bool all_held; /* and at the old position */
} Constraints;

extern Constraints plan_constraints(const ViewPlan *plan, const List *before);

/*
 * ---- anchor.c, explain.c, advice.c ----
 *
 * "state_tables" are locked and fit the plan, or are NIL.  The last two return strings.
 */
extern const Key *plan_key(ViewPlan *plan, const List *state_tables);
extern List *plan_unique_columns(ViewPlan *plan);
extern List *plan_explain(ViewPlan *plan, const List *state_tables);
extern List *plan_missing_indexes(const ViewPlan *plan, bool joins_only);

/* ---- recalls.c: the tables in which a view keeps the past that it has looked up ---- */

extern List *recall_tables(const List *tables);
extern List *plan_provide_recalls(ViewPlan *plan, List *tables, bool state_fits);

/* Use those among a view's hidden tables, whatever plan they were made for. */
extern void evaluation_attach_recalls(Evaluation *eval, const List *tables);

/* ---- state.c: the state tables of a plan ---- */

/* Lock and use the hidden tables of a plan with the same fingerprint. */
extern void evaluation_attach_state(Evaluation *eval, const List *tables);

/* Create, load and attach new state tables, and return their OIDs. */
extern List *evaluation_create_state(Evaluation *eval);
extern void evaluation_recompute_state(Evaluation *eval);

/* ---- input.c: after attaching and imposing, and before deriving ---- */

typedef struct ChangesRead
{
	int64 count; /* of log rows */
	int64 kept;	 /* rows in the inputs' deltas */
	bool was_cut;
	bool too_large;
} ChangesRead;

/*
 * Read and net the logs of those inputs that are listed as "changed".  With "weigh", give
 * up if recomputing is cheaper.  The deltas are of no use after that, or after a cut.
 */
extern ChangesRead evaluation_read_changes(Evaluation *eval, const LogPosition *since,
										   const List *changed, bool weigh);

/* After reading: an input's delta, to add to, and its columns.  NULL if it is none. */
extern Delta *evaluation_input_delta(Evaluation *eval, Oid relid, List **attnos);

/* The conditions that every row which is read of this input meets. */
extern List *evaluation_conditions_on(Evaluation *eval, Oid relid);

/* After reading: take a view upstream with an overlay, which changes it by "delta". */
extern void evaluation_overlay_input(Evaluation *eval, Oid relid, Overlay *overlay,
									 const Delta *delta);

/* ---- direct.c: in place of all else; the evaluation need have no state ---- */

/* What a reader wants of a view. */
typedef struct RowsWanted
{
	List *attnos;
	List *conditions; /* as for evaluation_impose() */
} RowsWanted;

/* The planner's estimate for the following. */
extern double evaluation_direct_cost(Evaluation *eval, const RowsWanted *wanted);

/*
 * Produce those columns of those rows by the view's query, with the views upstream read
 * fresh, and with any recall tables that are attached.
 */
extern void evaluation_run_directly(Evaluation *eval, const RowsWanted *wanted,
									bool plan_anew, RowSink sink, void *arg);

/* ---- crossing.c: in place of reading and deriving ---- */

extern bool evaluation_has_crossings(Evaluation *eval);

/* ---- evaluate.c ---- */

/* New values for some columns of the rows with some keys; see target_patch(). */
typedef struct Patch
{
	List *attnos;
	Bag *rows;
} Patch;

/* Either a delta, or patches and then replacement rows for some keys. */
typedef struct ViewChange
{
	Delta *delta;
	List *patches;
	Bag *keys;
	Bag *rows;
	bool changed_state; /* or must record the clock, lest it do the same work again */
	const char *recomputed_whole; /* what did so, if that was all of the query */
} ViewChange;

/*
 * Begin in the current memory context.  Only the holder of the view's refresh lock
 * "writes".  After an error there is nothing to end.
 */
extern Evaluation *evaluation_begin(ViewPlan *plan, TimestampTz old_clock, bool writes,
									Budget *budget);
extern void evaluation_end(Evaluation *eval);

/*
 * Of the view's rows, only those that meet these conditions need come out right; see
 * operators/condition.c.  Not for one that writes.
 */
extern void evaluation_impose(Evaluation *eval, const List *conditions);

/* By which the view's rows are found. */
extern const Key *evaluation_key(const Evaluation *eval);

/*
 * Bring the state up to date, and work out the view's change.  Unless "trust_keys", the
 * plan's constraints may not have held at the old position.
 */
extern ViewChange *evaluation_derive(Evaluation *eval, bool trust_keys,
									 const Bitmapset *unique_columns);
extern void view_change_apply(const ViewChange *change, Target *view);

/*
 * Is evaluation_run() cheaper than the view's change?  That is so if the view is made
 * from its state alone, and much of that has changed.  If true, the state is up to date.
 */
extern bool evaluation_state_will_do(Evaluation *eval);

/* Produce all the view's rows.  Its state tables must be up to date. */
extern void evaluation_run(Evaluation *eval, RowSink sink, void *arg);

/* Likewise, with no operator and no state but its recalls.  No delta may build on that.
 */
extern void evaluation_run_as_written(Evaluation *eval, RowSink sink, void *arg);

/* Produce the rows that the query gave before the changes that have been read. */
extern void evaluation_run_rewound(Evaluation *eval, RowSink sink, void *arg);

extern TupleDesc plan_columns(const ViewPlan *plan);
extern void plan_check_texts(ViewPlan *plan);
extern void evaluation_check_variances(Evaluation *eval);
extern bool plan_sorts_state(const ViewPlan *plan);
extern bool plan_rounds_floats(const ViewPlan *plan);
extern bool plan_may_fail_alone(const ViewPlan *plan);
extern const char *obstacle_in_rows(int sqlstate);

#endif
