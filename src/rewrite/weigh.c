/*
 * weigh.c
 *		Which of a choice's plans is right just now, and costs least.
 *
 * A plan costs what the planner said, and what the changes pending in its views add.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/float.h"
#include "utils/plancache.h"

#include "catalog/setting.h"
#include "changelog/changelog.h"
#include "changelog/settle.h"
#include "compat.h"
#include "fresh/ahead.h"
#include "rewrite/plan.h"
#include "timetravel/timetravel.h"

/* The planner's cost for a delta of no changes, and for each change and table of the
 * view. */
#define DELTA_COST 100.0
#define CHANGE_COST 0.5

typedef struct Weighing
{
	PlannedStmt *written;
	Verdicts verdicts;
	List *prospects; /* all that have been looked at */
} Weighing;

/* ---- What may have changed since ---- */

/* Refreshes, verify() and fresh reads are restricted, and must run a view's own query. */
const char *
session_obstacle(void)
{
	if (rewrite_mode == REWRITE_OFF)
		return "protonbase.query_rewrite is off";
	if (InSecurityRestrictedOperation())
		return "the query is part of a security-restricted operation";
	if (IsInParallelMode())
		return "the query is part of a parallel one";
	if (session_is_in_past())
		return AS_OF_SETTING " is set";
	return NULL;
}

const char *
differing_setting(const Candidate *candidate)
{
	return candidate->settings != NULL ? settings_first_difference(candidate->settings) :
										 NULL;
}

/*
 * A foreign key is checked as its statement ends.  And it is checked against the latest
 * rows, so we may have deleted a row to which an older snapshot still sees a reference.
 */
static bool
foreign_keys_hold(const Candidate *candidate)
{
	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return true;
	return !changelog_in_write() &&
		   !(IsolationUsesXactSnapshot() &&
			 list_length(list_difference_oid(candidate->relations, changelog_written())) <
				 list_length(candidate->relations));
}

/* The plan cache has not heard of all that a candidate depends on, such as roles. */
static const char *
use_obstacle(const List *use)
{
	const Candidate *candidate =
		registry_recall(list_nth_oid(use, USE_VIEW), list_nth_oid(use, USE_SERIAL));
	const char *setting;

	if (candidate != NULL && !candidate_try_lock(candidate))
		return "the view or one of its tables is locked";
	if (candidate == NULL || !candidate->is_valid)
	{
		ResetPlanCache();
		return "the view has changed since the query was planned";
	}
	if ((setting = differing_setting(candidate)) != NULL)
		return psprintf("the view has another %s than the session", setting);
	if (list_nth_oid(use, USE_RELIES_ON_FOREIGN_KEYS) && !foreign_keys_hold(candidate))
		return "this transaction may see a foreign key broken";
	return NULL;
}

/* If not, the query as written is to say whether that is an error. */
static bool
may_execute_all(const List *functions)
{
	ListCell *cell;

	foreach(cell, functions)
		if (!compat_may_execute(lfirst_oid(cell), GetUserId()))
			return false;
	return true;
}

/* ---- Weighing ---- */

static Cost
cost_per_change(const Prospect *prospect)
{
	return CHANGE_COST * prospect->tables;
}

/* Changes are counted only as far as they could be worth it. */
static Prospect *
prospect_of(Weighing *weighing, Oid view)
{
	double limit = weighing->written->planTree->total_cost / CHANGE_COST + 1;
	ListCell *cell;

	foreach(cell, weighing->prospects)
		if (((Prospect *) lfirst(cell))->view == view)
			return lfirst(cell);
	weighing->prospects = lappend(weighing->prospects, fresh_prospect(view, limit));
	return llast(weighing->prospects);
}

/* Add the cost of its views' changes.  Returns false if one of them cannot be read. */
static bool
look_at_views(Weighing *weighing, Option *option)
{
	ListCell *cell;

	foreach(cell, option->uses)
	{
		Oid view = list_nth_oid(lfirst(cell), USE_VIEW);
		const char *obstacle = use_obstacle(lfirst(cell));
		Prospect *prospect = obstacle == NULL ? prospect_of(weighing, view) : NULL;

		if (prospect == NULL || prospect->obstacle != NULL)
			return turn_down(weighing->verdicts, view, HURDLE_EXECUTION, "%s",
							 prospect ? prospect->obstacle : obstacle);
		if (!list_member_ptr(option->prospects, prospect) && !prospect->is_ready)
			option->cost +=
				DELTA_COST + cost_per_change(prospect) * (double) prospect->changes;
		option->prospects = list_append_unique_ptr(option->prospects, prospect);
	}
	return true;
}

static void
note_views(const Weighing *weighing, const Option *option, Hurdle hurdle,
		   const char *reason)
{
	ListCell *cell;

	foreach(cell, weighing->verdicts ? option->uses : NIL)
		verdict_note(weighing->verdicts, list_nth_oid(lfirst(cell), USE_VIEW), hurdle,
					 reason);
}

/* When forced, the plan that reads the most views comes first. */
static int
compare_options(const ListCell *a, const ListCell *b)
{
	const Option *left = lfirst(a);
	const Option *right = lfirst(b);

	if (rewrite_mode == REWRITE_FORCE &&
		list_length(left->uses) != list_length(right->uses))
		return list_length(right->uses) - list_length(left->uses);
	return left->cost < right->cost ? -1 : left->cost > right->cost;
}

/* From the cheapest, as if no changes were pending. */
static List *
list_options(const List *fields, int flags)
{
	List *options = NIL;
	ListCell *plan;
	ListCell *uses;

	forboth(plan, list_nth(fields, CHOICE_PLANS), uses, list_nth(fields, CHOICE_USES))
	{
		Option *option = palloc(sizeof(Option));

		*option = (Option){lfirst(plan), lfirst(uses)};
		option->cost =
			option->plan->planTree->total_cost + VIEW_COST * list_length(option->uses);
		if (!(flags & EXEC_FLAG_BACKWARD) ||
			ExecSupportsBackwardScan(option->plan->planTree))
			options = lappend(options, option);
	}
	list_sort(options, compare_options);
	return options;
}

/* Work out the changes to its views, for no more than they would save. */
static bool
bring_up_to_date(const Weighing *weighing, const Option *option)
{
	Cost budget =
		rewrite_mode == REWRITE_FORCE ?
			get_float8_infinity() :
			weighing->written->planTree->total_cost - option->plan->planTree->total_cost;
	ListCell *cell;

	foreach(cell, option->prospects)
	{
		Prospect *prospect = lfirst(cell);

		if (!fresh_evaluate(prospect, budget / list_length(option->prospects)))
			return turn_down(weighing->verdicts, prospect->view, HURDLE_EXECUTION, "%s",
							 prospect->obstacle);
	}
	return true;
}

/* The option that costs least with its changes, if that is less than as written; or NULL.
 */
static Option *
find_cheapest(Weighing *weighing, const List *options)
{
	Cost least = weighing->written->planTree->total_cost;
	Option *best = NULL;
	ListCell *cell;

	foreach(cell, options)
	{
		Option *option = lfirst(cell);
		bool is_forced = rewrite_mode == REWRITE_FORCE;

		if ((is_forced ? best == NULL : option->cost < least) &&
			look_at_views(weighing, option) && (is_forced || option->cost < least))
		{
			best = option;
			least = option->cost;
		}
	}
	foreach(cell, options)
		note_views(
			weighing, lfirst(cell), HURDLE_EXECUTION,
			best != NULL ?
				"another view costs less" :
				"with the view's pending changes, the query costs less without it");
	return best;
}

Option *
choose_option(const List *fields, int flags, Verdicts verdicts)
{
	Weighing weighing = {list_nth(fields, CHOICE_WRITTEN), verdicts};
	List *options = list_options(fields, flags);
	Option *best;
	ListCell *cell;

	if (!may_execute_all(list_nth(fields, CHOICE_FUNCTIONS)))
	{
		foreach(cell, options)
			note_views(&weighing, lfirst(cell), HURDLE_EXECUTION,
					   "the current user may not execute a function of the query");
		return NULL;
	}
	/* A view that fails has an obstacle from then on. */
	while ((best = find_cheapest(&weighing, options)) != NULL)
	{
		if ((flags & EXEC_FLAG_EXPLAIN_ONLY) || bring_up_to_date(&weighing, best))
			return best;
		options = list_options(fields, flags);
	}
	return NULL;
}
