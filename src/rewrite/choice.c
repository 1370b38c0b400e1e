/*
 * choice.c
 *		Choosing, as the executor starts, between the query as written and its rewritings.
 *
 * A plan can be cached, and meet other settings, another role and any number of pending
 * changes.  So the planner's result is a node that holds whole plans, and never runs
 *itself. The executor is given the cheapest of them whose views can be brought up to
 *date, which is done beforehand.  If anything stands in the way, or fails, the query runs
 *as written.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/snapmgr.h"

#include "catalog/setting.h"
#include "changelog/settle.h"
#include "compat.h"
#include "fresh/ahead.h"
#include "refresh/refresh.h"
#include "rewrite/plan.h"
#include "timetravel/timetravel.h"

/* The planner's cost for a delta of no changes, and for each change and table of the
 * view. */
#define DELTA_COST 100.0
#define CHANGE_COST 0.5

/* The members of the node's custom_private. */
enum
{
	CHOICE_WRITTEN,	  /* a PlannedStmt */
	CHOICE_FUNCTIONS, /* OIDs */
	CHOICE_PLANS,	  /* PlannedStmts */
	CHOICE_USES		  /* for each of those, a List of uses */
};

/* The members of a use, which is an OID List. */
enum
{
	USE_VIEW,
	USE_SERIAL,
	USE_RELIES_ON_FOREIGN_KEYS
};

/* One of the plans, while they are weighed. */
typedef struct Option
{
	PlannedStmt *plan;
	const List *uses;
	List *prospects; /* one for each of its views */
	Cost cost;
} Option;

typedef struct Weighing
{
	PlannedStmt *written;
	Verdicts verdicts;
	List *prospects; /* all that have been looked at */
} Weighing;

static const CustomScanMethods choice_methods = {"Query Rewrite"};

static ExecutorStart_hook_type next_executor_start;

/* ---- Making ---- */

static List *
uses_of(const Alternative *alternative)
{
	List *uses = NIL;
	ListCell *cell;

	foreach(cell, alternative->proposals)
	{
		const Proposal *proposal = lfirst(cell);

		uses = lappend(uses, list_make3_oid(proposal->candidate->view,
											proposal->candidate->serial,
											proposal->relies_on_foreign_keys));
	}
	return uses;
}

/* Have the choice lock what an alternative reads, but for its views, and go stale with
 * it. */
static void
cover(PlannedStmt *choice, const Alternative *alternative)
{
	PlannedStmt *plan = alternative->plan;
	ListCell *cell;

	foreach(cell, plan->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION &&
			lfirst_node(RangeTblEntry, cell)->relkind != RELKIND_MATVIEW)
		{
			RangeTblEntry *entry = makeNode(RangeTblEntry);

			*entry = *lfirst_node(RangeTblEntry, cell);
			compat_drop_permissions(entry);
			choice->rtable = lappend(choice->rtable, entry);
		}
	foreach(cell, alternative->proposals)
		choice->relationOids = list_concat(
			choice->relationOids, ((Proposal *) lfirst(cell))->candidate->relations);
	choice->relationOids = list_concat(choice->relationOids, plan->relationOids);
	choice->invalItems = list_concat(choice->invalItems, plan->invalItems);
	choice->dependsOnRole |= plan->dependsOnRole;
	choice->transientPlan |= plan->transientPlan;
}

PlannedStmt *
make_choice(PlannedStmt *written, const List *alternatives, List *functions)
{
	PlannedStmt *choice = makeNode(PlannedStmt);
	CustomScan *node = makeNode(CustomScan);
	List *plans = NIL;
	List *uses = NIL;
	ListCell *cell;

	*choice = *written;
	choice->planTree = &node->scan.plan;
	choice->subplans = NIL;
	choice->rtable = list_copy(written->rtable);
	choice->relationOids = list_copy(written->relationOids);
	choice->invalItems = list_copy(written->invalItems);

	/* By this cost, a prepared statement chooses between a generic and a custom plan. */
	node->scan.plan.total_cost = written->planTree->total_cost;
	foreach(cell, alternatives)
	{
		PlannedStmt *plan = ((Alternative *) lfirst(cell))->plan;

		cover(choice, lfirst(cell));
		compat_copy_plan_permissions(plan, written);
		plan->queryId = written->queryId;
		plan->stmt_location = written->stmt_location;
		plan->stmt_len = written->stmt_len;
		plans = lappend(plans, plan);
		uses = lappend(uses, uses_of(lfirst(cell)));
		node->scan.plan.total_cost =
			Min(node->scan.plan.total_cost, plan->planTree->total_cost + VIEW_COST);
	}
	node->scan.plan.targetlist = written->planTree->targetlist;
	node->flags = ExecSupportsBackwardScan(written->planTree) ?
					  CUSTOMPATH_SUPPORT_BACKWARD_SCAN :
					  0;
	node->methods = &choice_methods;
	node->custom_private = list_make4(written, functions, plans, uses);
	return choice;
}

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

/* NULL if the query is to run as written.  Needs an active snapshot. */
static Option *
choose(const List *fields, int flags, Verdicts verdicts)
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
	best = find_cheapest(&weighing, options);
	if (best == NULL || (flags & EXEC_FLAG_EXPLAIN_ONLY) ||
		bring_up_to_date(&weighing, best))
		return best;
	return NULL;
}

/* The fields of the plan's node, if it is a choice; else NIL. */
static List *
choice_fields(const PlannedStmt *plan)
{
	const CustomScan *node = (CustomScan *) plan->planTree;

	return IsA(node, CustomScan) && node->methods == &choice_methods ?
			   node->custom_private :
			   NIL;
}

void
explain_choice(PlannedStmt *plan, Verdicts verdicts)
{
	List *fields = choice_fields(plan);
	Option *option =
		fields != NIL ? choose(fields, EXEC_FLAG_EXPLAIN_ONLY, verdicts) : NULL;
	ListCell *cell;

	foreach(cell, option ? option->uses : NIL)
		verdict_note(
			verdicts, list_nth_oid(lfirst(cell), USE_VIEW), HURDLE_PASSED,
			rewrite_mode == REWRITE_FORCE ?
				"the view has the query's rows, and protonbase.query_rewrite is force" :
				"the view has the query's rows, and costs least");
}

/* ---- Starting ---- */

static void
start_rewritten(QueryDesc *query, int flags, const Option *option)
{
	ListCell *cell;

	query->plannedstmt = option->plan;
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
	{
		next_executor_start(query, flags);
		return;
	}
	fresh_start_executor(next_executor_start, query, flags, option->prospects);
	foreach(cell, option->prospects)
	{
		activity_acquire(((Prospect *) lfirst(cell))->view)->queries_answered++;
		activity_release();
	}
}

/* What is worked out for the views lasts as long as the executor. */
static void
start_choice(QueryDesc *query, int flags, const List *fields)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "protonbase choice", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Option *option;

	PushActiveSnapshot(query->snapshot);
	option = choose(fields, flags, NULL);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
	if (option != NULL)
	{
		start_rewritten(query, flags, option);
		MemoryContextSetParent(context, query->estate->es_query_cxt);
		return;
	}
	MemoryContextDelete(context);
	next_executor_start(query, flags);
}

static void
start_executor(QueryDesc *query, int flags)
{
	List *fields = choice_fields(query->plannedstmt);

	if (fields != NIL)
		query->plannedstmt = list_nth(fields, CHOICE_WRITTEN);
	if (fields != NIL && session_obstacle() == NULL &&
		!(flags & EXEC_FLAG_WITH_NO_DATA) && query->snapshot != NULL &&
		query->snapshot->snapshot_type == SNAPSHOT_MVCC)
		start_choice(query, flags, fields);
	else
		next_executor_start(query, flags);
}

void
choice_init(void)
{
	RegisterCustomScanMethods(&choice_methods);
	next_executor_start =
		ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
}
