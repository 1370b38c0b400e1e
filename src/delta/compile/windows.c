/*
 * windows.c
 *		Compiling window functions: one stage for each distinct PARTITION BY.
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
	ListCell *cell;

	foreach(cell, query->windowClause)
		if (lfirst_node(WindowClause, cell)->winref == call->winref)
			return lfirst(cell);
	elog(ERROR, "could not find window %u", call->winref);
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

/* Compute calls that share a partitioning, passing on "passed". */
static Step
compile_partitioning(Query *query, Step input, List *passed, List *calls, int64 ranks)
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
		ListCell *argument;

		window->partitionClause = partition;
		window->orderClause =
			bind_clauses(window->orderClause, query->targetList, &exprs);

		/* The planner wants windows numbered without gaps. */
		originals = terms_add(originals, (Node *) window_of(query, call));
		window->winref = term_position(originals, (Node *) window_of(query, call));
		call->winref = window->winref;
		if (list_length(windows) < list_length(originals))
			windows = lappend(windows, window);

		foreach(argument, call->args)
			lfirst(argument) =
				add_argument(&exprs, lfirst(argument), (Node *) call->aggfilter);
		call->aggfilter = (Expr *) add_argument(&exprs, (Node *) call->aggfilter, NULL);
	}

	source = compile_map(input, NIL, exprs).op;
	if (ranks != ALL_RANKS)
		source = prefix_create(source, partition,
							   linitial_node(WindowClause, windows)->orderClause, ranks);
	return (Step){window_create(source, list_length(stored), windows, bound),
				  list_concat(stored, calls)};
}

/* Add the window functions among "needs" to an input that has window_inputs(). */
Step
compile_windows(Query *query, Step input, List *needs, List *keys, int64 ranks)
{
	List *remaining = window_calls(needs);

	while (remaining != NIL)
	{
		List *partition = window_of(query, linitial(remaining))->partitionClause;
		List *calls = NIL;
		ListCell *cell;

		foreach(cell, remaining)
			if (equal(window_of(query, lfirst(cell))->partitionClause, partition))
				calls = lappend(calls, lfirst(cell));
		remaining = list_difference_ptr(remaining, calls);
		input = compile_partitioning(
			query, input,
			inputs_of(query, list_difference_ptr(needs, calls), remaining, keys), calls,
			ranks);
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
