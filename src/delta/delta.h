/*
 * delta.h
 *		Working out how a view must change.
 *
 * This folder keeps operator state up to date, but never writes a view.  Call it as
 * the view's owner, under the view's settings.
 */
#ifndef PROTONBASE_DELTA_H
#define PROTONBASE_DELTA_H

#include "nodes/parsenodes.h"

#include "apply/apply.h"
#include "changelog/changelog.h"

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
	struct PlanDetail *detail;
} ViewPlan;

extern ViewPlan *view_plan(Oid view);
extern ViewPlan *view_plan_literal(Oid view);
extern ViewPlan *query_plan(Query *query);
extern void plan_check_privileges(const ViewPlan *plan);
extern bool plan_functions_were_changed(const ViewPlan *plan);

/* ---- environment.c ---- */

/*
 * With the fingerprint, this changes whenever the same rows could give another result.
 * For a plan with no obstacle, under the active snapshot, and before plan_begin().
 * "settings" spells out the values of those that a result can depend on.
 */
extern int64 plan_environment(ViewPlan *plan, const char *settings);

/* ---- constraints.c ---- */

typedef struct Constraints
{
	List *holding; /* opaque numbers, to be stored with the position */
	bool all_hold; /* every key that the plan relies on, under the active snapshot */
	bool all_held; /* and at the old position */
} Constraints;

extern Constraints plan_constraints(const ViewPlan *plan, const List *before);

/* ---- state.c: the state tables of a plan ---- */

extern List *plan_create_state(ViewPlan *plan);
extern void plan_attach_state(ViewPlan *plan, List *tables);
extern void plan_recompute_state(ViewPlan *plan);

/* ---- recalls.c: the tables in which a view keeps the past that it has looked up ---- */

extern List *recall_tables(const List *tables);
extern List *plan_provide_recalls(ViewPlan *plan, List *tables, bool state_fits);
extern void plan_borrow_recalls(ViewPlan *plan, const List *tables);

/* ---- evaluate.c: under the active snapshot, between bags_begin() and bags_end() ---- */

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
	bool changed_state;
	const char *recomputed_whole; /* what did so, if that was all of the query */
} ViewChange;

extern void plan_begin(ViewPlan *plan, TimestampTz old_clock);
extern ViewChange *plan_derive(ViewPlan *plan, bool trust_keys,
							   const Bitmapset *unique_columns);
extern void plan_run(ViewPlan *plan, RowSink sink, void *arg);
extern void plan_run_as_written(ViewPlan *plan, RowSink sink, void *arg);
extern void plan_check_texts(ViewPlan *plan);
extern bool plan_may_fail_alone(const ViewPlan *plan);
extern const char *obstacle_in_rows(int sqlstate);
extern void plan_run_rewound(ViewPlan *plan, RowSink sink, void *arg);

/* ---- crossing.c: after plan_begin(), in place of all that follows ---- */

extern bool plan_has_crossings(ViewPlan *plan);

/* ---- input.c: between plan_begin() and plan_derive() ---- */

typedef struct ChangesRead
{
	int64 count; /* of log rows */
	bool was_cut;
	bool too_large;
} ChangesRead;

extern ChangesRead plan_read_changes(ViewPlan *plan, const LogPosition *since,
									 const List *changed, bool weigh);

/* ---- anchor.c ---- */

extern const Key *plan_key(ViewPlan *plan);
extern List *plan_unique_columns(ViewPlan *plan);

/* ---- explain.c, indexes.c: lists of strings ---- */

extern List *plan_explain(ViewPlan *plan);
extern List *plan_missing_indexes(const ViewPlan *plan, bool joins_only);

#endif
