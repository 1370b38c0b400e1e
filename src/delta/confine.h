/*
 * confine.h
 *		Leaving the rows that meet some condition out of a view's maintenance.
 *
 * A condition is a boolean expression on the view's columns, bound as FIRST.  "excluded"
 * ones have no parameters.  Call these as the view's owner, under its settings.
 */
#ifndef PROTONBASE_CONFINE_H
#define PROTONBASE_CONFINE_H

#include "delta/delta.h"

/* ---- confine.c ---- */

/*
 * The rows for which the condition is true need not come out right, nor their state.
 * Once an evaluation that writes has been confined, every later one must exclude at least
 * as much, until the state is recomputed.  Call before reading changes or loading state.
 */
extern void evaluation_confine(Evaluation *eval, Node *excluded);

/* Delete the state that such evaluations no longer read. */
extern void plan_purge_state(const ViewPlan *plan, const List *state_tables,
							 Node *excluded);

/* An estimate of the rows that this would look at. */
extern double plan_state_rows(const ViewPlan *plan, const List *state_tables);

/*
 * The condition in terms of an input's own columns, if a row of that input can affect
 * only rows of the view with the same outcome, and a confined evaluation reads none for
 * which it is true.  Otherwise NULL.
 */
extern Node *plan_input_condition(const ViewPlan *plan, Oid relid, Node *condition);

/* Likewise, for each way in which the input yields the values that it reads. */
extern List *plan_input_origins(const ViewPlan *plan, Oid relid, Node *condition);

/* For those two: the plan, or if it is always recomputed, that of its query alone. */
extern const ViewPlan *plan_for_tracing(const ViewPlan *plan);

/* Is the view's column the result of an aggregate or window function? */
extern bool plan_column_is_aggregated(const ViewPlan *plan, AttrNumber attno);

/* The same, counting one in a view upstream or in a subquery of an expression. */
extern bool plan_column_comes_of_aggregate(const ViewPlan *plan, AttrNumber attno);

/* evaluation_run_rewound(), for the rows that meet the condition. */
extern void evaluation_run_rewound_where(Evaluation *eval, Node *condition, RowSink sink,
										 void *arg);

/* ---- input.c ---- */

/* Read the changes to all inputs that committed at or after an instant. */
extern ChangesRead evaluation_read_later_changes(Evaluation *eval,
												 const LogPosition *since,
												 TimestampTz first_commit);

#endif
