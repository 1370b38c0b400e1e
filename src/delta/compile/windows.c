/*
 * windows.c
 *		Compiling window functions: one step for each set of calls that can share a stage.
 *
 * Those are the calls with one PARTITION BY and one ORDER BY, or the totals of one
 * PARTITION BY.  A basic plan goes by PARTITION BY alone.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "delta/compile/compile.h"

static WindowClause *
window_of(const Query *query, const WindowFunc *call)
{
	return window_clause_of(query->windowClause, call);
}

static List *
window_calls(List *terms)
{
	List *calls = NIL;
	ListCell *cell;

	foreach(cell, terms)
		if (IsA(lfirst(cell), WindowFunc))
			calls = lappend(calls, lfirst(cell));
	return calls;
}

/* "needs", with each of these calls replaced by the terms that it reads. */
static List *
inputs_of(Query *query, List *needs, List *calls, List *keys)
{
	List *terms = list_difference_ptr(needs, calls);
	ListCell *cell;

	foreach(cell, calls)
	{
		WindowFunc *call = lfirst(cell);
		WindowClause *window = window_of(query, call);
		List *clauses = list_concat_copy(window->partitionClause, window->orderClause);

		terms = expr_terms(
			terms,
			(Node *) list_make3(call->args, call->aggfilter,
								get_sortgrouplist_exprs(clauses, query->targetList)),
			keys);
	}
	return terms;
}

/* What must be there before any window function is computed. */
List *
window_inputs(Query *query, List *needs, List *keys)
{
	return inputs_of(query, needs, window_calls(needs), keys);
}

/* Does the server evaluate the call's arguments for all rows of a partition, or nearly?
 */
static bool
reads_every_row(const WindowFunc *call, const WindowClause *window)
{
	return call->winagg &&
		   (is_window_total(call, window) ||
			(window->frameOptions & (FRAMEOPTION_START_UNBOUNDED_PRECEDING |
									 FRAMEOPTION_END_UNBOUNDED_FOLLOWING)));
}

/*
 * Bind a call's arguments to *exprs, adding to it.  One that may fail in rows where the
 * server would not evaluate it, as in lag(10 / k), is left to the call if it is cheap.
 */
static void
bind_arguments(WindowFunc *call, const WindowClause *window, List *keys, List **exprs)
{
	bool is_lazy = may_refine() && !reads_every_row(call, window);
	ListCell *cell;

	foreach(cell, call->args)
	{
		Node *argument = lfirst(cell);

		if (is_lazy && !expr_is_heavy(argument) && !expr_reads_clock(argument))
		{
			*exprs = expr_terms(*exprs, argument, keys);
			lfirst(cell) = expr_bind(argument, *exprs, NIL);
		}
		else
			lfirst(cell) = add_argument(exprs, argument, (Node *) call->aggfilter);
	}
	call->aggfilter = (Expr *) add_argument(exprs, (Node *) call->aggfilter, NULL);
}

/* Compute calls that can share a stage, passing on "passed". */
static Step
compile_calls(Query *query, Step input, List *passed, List *calls, List *keys,
			  int64 ranks)
{
	List *exprs = list_copy(passed);
	List *partition = bind_clauses(window_of(query, linitial(calls))->partitionClause,
								   query->targetList, &exprs);
	List *stored = list_copy(exprs);
	List *originals = NIL;
	List *windows = NIL;
	List *bound = copyObject(calls);
	DeltaOp *source;
	ListCell *cell;

	foreach(cell, bound)
	{
		WindowFunc *call = lfirst(cell);
		WindowClause *window = copyObject(window_of(query, call));

		window->partitionClause = partition;
		window->orderClause =
			bind_clauses(window->orderClause, query->targetList, &exprs);

		/* The planner wants windows numbered without gaps. */
		originals = terms_add(originals, (Node *) window_of(query, call));
		window->winref = term_position(originals, (Node *) window_of(query, call));
		call->winref = window->winref;
		if (list_length(windows) < list_length(originals))
			windows = lappend(windows, window);
		bind_arguments(call, window, keys, &exprs);
	}

	source = compile_map(input, NIL, exprs).op;
	if (ranks != ALL_RANKS)
		source = prefix_create(source, partition,
							   linitial_node(WindowClause, windows)->orderClause, ranks);
	source = may_refine() ?
				 window_create(source, list_length(stored), windows, bound) :
				 window_region_create(source, list_length(stored), windows, bound);
	return (Step){source, list_concat(stored, calls)};
}

static bool
is_total(Query *query, const WindowFunc *call)
{
	return may_refine() && is_window_total(call, window_of(query, call));
}

static bool
can_share_stage(Query *query, const WindowFunc *a, const WindowFunc *b)
{
	WindowClause *first = window_of(query, a);
	WindowClause *second = window_of(query, b);
	List *partition = clause_columns(first->partitionClause);
	List *other = clause_columns(second->partitionClause);

	if (!may_refine())
		return equal(first->partitionClause, second->partitionClause);
	return list_length(partition) == list_length(other) &&
		   list_difference_int(partition, other) == NIL &&
		   is_total(query, a) == is_total(query, b) &&
		   (is_total(query, a) || equal(first->orderClause, second->orderClause));
}

/* Totals come last, since a change in one would pass whole partitions to later stages. */
static List *
calls_in_order(Query *query, List *calls)
{
	List *totals = NIL;
	ListCell *cell;

	foreach(cell, calls)
		if (is_total(query, lfirst(cell)))
			totals = lappend(totals, lfirst(cell));
	return list_concat(list_difference_ptr(calls, totals), totals);
}

/* Add the window functions among "needs" to an input that has window_inputs(). */
Step
compile_windows(Query *query, Step input, List *needs, List *keys, int64 ranks)
{
	List *remaining = calls_in_order(query, window_calls(needs));

	while (remaining != NIL)
	{
		List *calls = NIL;
		ListCell *cell;

		foreach(cell, remaining)
			if (can_share_stage(query, linitial(remaining), lfirst(cell)))
				calls = lappend(calls, lfirst(cell));
		remaining = list_difference_ptr(remaining, calls);
		input = compile_calls(
			query, input,
			inputs_of(query, list_difference_ptr(needs, calls), remaining, keys), calls,
			keys, ranks);
	}
	return input;
}

/* Do all its window functions rank rows, in one order?  Then later rows never matter. */
static bool
only_ranks(Query *query)
{
	List *calls = window_calls(expr_terms(NIL, (Node *) query->targetList, NIL));
	WindowClause *first = calls ? window_of(query, linitial(calls)) : NULL;
	ListCell *cell;

	if (first == NULL || first->orderClause == NIL || query->distinctClause ||
		query->limitCount || query->limitOffset)
		return false;
	foreach(cell, calls)
	{
		WindowFunc *call = lfirst(cell);

		if (call->winref != first->winref ||
			(call->winfnoid != F_ROW_NUMBER && call->winfnoid != F_RANK_ &&
			 call->winfnoid != F_DENSE_RANK_))
			return false;
	}
	return true;
}

/* For "rank <= n" and the like, n; else ALL_RANKS. */
static int64
rank_bound(Query *subquery, Node *qual)
{
	OpExpr *comparison = (OpExpr *) qual;
	Var *column;
	Const *bound;
	WindowFunc *call;
	Oid estimator;

	if (!is_opclause(qual) || list_length(comparison->args) != 2 ||
		comparison->opno >= FirstUnpinnedObjectId)
		return ALL_RANKS;
	column = linitial(comparison->args);
	bound = lsecond(comparison->args);
	if (!IsA(column, Var) || column->varattno <= 0 || !IsA(bound, Const) ||
		bound->constisnull || bound->consttype != INT4OID)
		return ALL_RANKS;

	call = (WindowFunc *) list_nth_node(TargetEntry, subquery->targetList,
										column->varattno - 1)
			   ->expr;
	estimator = get_oprrest(comparison->opno);
	if (!IsA(call, WindowFunc) || call->winfnoid == F_DENSE_RANK_ ||
		(estimator != F_EQSEL && estimator != F_SCALARLTSEL &&
		 estimator != F_SCALARLESEL))
		return ALL_RANKS;
	return Max(DatumGetInt32(bound->constvalue), 1);
}

/* How many rows of each partition can pass these conditions on a subquery, if any? */
int64
ranks_wanted(Query *subquery, List *quals)
{
	ListCell *cell;

	foreach(cell,
			subquery && subquery->hasWindowFuncs && only_ranks(subquery) ? quals : NIL)
		if (rank_bound(subquery, lfirst(cell)) != ALL_RANKS)
			return rank_bound(subquery, lfirst(cell));
	return ALL_RANKS;
}
