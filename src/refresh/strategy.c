/*
 * strategy.c
 *		Deciding between a delta and recomputing.
 *
 * Each function returns a reason to recompute, or NULL.  The decision rests on this
 * change alone, so one bulk update does not sway the refreshes after it.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "refresh/internal.h"

/* Up to 1,000 changed rows are always treated incrementally; the rest allows for error.
 */
#define SMALL_CHANGE 1200

/*
 * The share of the view that a change may touch before recomputing is cheaper.  A view
 * with an anchor computes only new rows; any other computes the old ones too.
 */
#define BREAK_EVEN_WITH_KEY 0.8
#define BREAK_EVEN_WITHOUT_KEY 0.3

typedef enum Strategy
{
	STRATEGY_AUTO,
	STRATEGY_INCREMENTAL,
	STRATEGY_FULL
} Strategy;

static const struct config_enum_entry strategies[] = {
	{"auto", STRATEGY_AUTO, false},
	{"incremental", STRATEGY_INCREMENTAL, false},
	{"full", STRATEGY_FULL, false},
	{NULL, 0, false}};

static int strategy = STRATEGY_AUTO;

void
strategy_init(void)
{
	DefineCustomEnumVariable(
		"protonbase.refresh_strategy",
		"How a refresh computes the change to a materialized view.",
		"\"auto\" recomputes the query when that is cheaper than a delta.", &strategy,
		STRATEGY_AUTO, strategies, PGC_USERSET, 0, NULL, NULL, NULL);
}

/* What is known before any log is read. */
const char *
strategy_forbids_delta(const Refresh *refresh)
{
	if (refresh->plan->obstacle != NULL)
		return refresh->plan->obstacle;
	if (!view_is_populated(refresh->view))
		return "the view was not populated";
	if (refresh->state->filenode != class_of(refresh->view).relfilenode)
		return "the view was rewritten without protonbase_ivm loaded";
	if (refresh->position == NULL)
		return "the view has no position in the change logs";
	if (refresh->state->fingerprint != refresh->plan->fingerprint)
		return "a definition or setting under the view has changed";
	return strategy == STRATEGY_FULL ? "protonbase.refresh_strategy = full" : NULL;
}

/* Find the inputs that have changes, without reading any of those inputs. */
const char *
strategy_survey_logs(const Refresh *refresh, List **changed)
{
	ListCell *cell;

	foreach(cell, refresh->plan->tables)
	{
		int64 pending = changelog_pending(lfirst_oid(cell), refresh->position,
										  GetActiveSnapshot(), 1);

		if (pending < 0)
			return LOG_WAS_CUT;
		if (pending > 0)
			*changed = lappend_oid(*changed, lfirst_oid(cell));
	}
	return NULL;
}

/* The planner's estimate counts the old versions of changed rows until a vacuum. */
static double
live_rows(Oid table, const Delta *delta)
{
	double estimate = table_rows(table);
	double counted = class_of(table).reltuples;

	return Max(Min(estimate, Max(estimate - (double) delta->deleted->count, counted)), 1);
}

/*
 * Is the change too large for a delta, as read or else once "netted"?  We take it that
 * changing a share of any table touches that share of the view.
 */
static bool
is_large(const Refresh *refresh, const List *changed, bool netted)
{
	double untouched = 1;
	double total = 0;
	ListCell *cell;

	foreach(cell, changed)
	{
		const Delta *delta = plan_input_delta(refresh->plan, lfirst_oid(cell));
		double rows;

		if (delta == NULL)
			continue;

		/* An update counts once. */
		rows = (double) Max(delta->inserted->count, delta->deleted->count) -
			   (netted ? delta_estimate_pairs(delta) : 0);
		total += rows;
		untouched *= 1 - Min(1, rows / live_rows(lfirst_oid(cell), delta));
	}
	return total > SMALL_CHANGE &&
		   1 - untouched >= (plan_key(refresh->plan)->by_image ? BREAK_EVEN_WITHOUT_KEY :
																 BREAK_EVEN_WITH_KEY);
}

/*
 * With the changes read.  Netting them would cost a good part of what recomputing does,
 * so we only estimate what it would leave.
 */
const char *
strategy_weigh_delta(const Refresh *refresh, const List *changed)
{
	if (strategy == STRATEGY_INCREMENTAL || refresh->changes_read <= SMALL_CHANGE ||
		!is_large(refresh, changed, false) || !is_large(refresh, changed, true))
		return NULL;
	return "so much has changed that recomputing is cheaper";
}
