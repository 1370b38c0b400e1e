/*
 * refresh.c
 *		REFRESH MATERIALIZED VIEW, for views that have a refresh_mode.
 *
 * We run the statement in the server's place, so we owe it the server's checks and
 * event triggers.  CONCURRENTLY changes nothing: no refresh blocks readers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/event_trigger.h"
#include "utils/lsyscache.h"

#include "catalog/extension.h"
#include "ddl/view.h"
#include "refresh/refresh.h"

static Oid
find_managed_view(const RangeVar *name)
{
	Oid view = catalog_is_installed() ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

	return options_of(view).refresh_mode != REFRESH_MODE_NONE ? view : InvalidOid;
}

/* Lock the view if it is one of ours, and return it; else InvalidOid. */
static Oid
lock_managed_view(const RangeVar *name)
{
	Oid locked = InvalidOid;
	Oid view;

	/* The name may come to mean something else while we wait. */
	while (OidIsValid(view = find_managed_view(name)) && view != locked)
	{
		refresh_check_permission(view);
		refresh_lock(view);
		locked = view;
	}
	return view;
}

/* Even a plain view may gain a mode while the server waits for its lock. */
static void
refresh_natively(const Utility *utility, const RangeVar *name)
{
	Oid view;

	utility_run(utility);
	CommandCounterIncrement();
	view = find_managed_view(name);
	if (OidIsValid(view))
		view_overwritten(view);
}

static void
refresh_with_events(const Utility *utility, Oid view)
{
	Node *stmt = utility->plan->utilityStmt;
	ObjectAddress address;
	RefreshOutcome outcome;

	EventTriggerDDLCommandStart(stmt);
	outcome = refresh_views(list_make1_oid(view), true);
	if (utility->result != NULL)
		SetQueryCompletion(utility->result, CMDTAG_REFRESH_MATERIALIZED_VIEW,
						   outcome.rows_inserted);

	ObjectAddressSet(address, RelationRelationId, view);
	EventTriggerCollectSimpleCommand(address, InvalidObjectAddress, stmt);
	EventTriggerDDLCommandEnd(stmt);
}

void
refresh_statement(Utility *utility)
{
	RefreshMatViewStmt *stmt = (RefreshMatViewStmt *) utility->plan->utilityStmt;
	Oid view = lock_managed_view(stmt->relation);
	bool began_events;

	/* The server empties the view, or raises its own error about CONCURRENTLY. */
	if (!OidIsValid(view) || stmt->skipData ||
		(stmt->concurrent && !view_is_populated(view)))
	{
		refresh_natively(utility, stmt->relation);
		return;
	}

	began_events = EventTriggerBeginCompleteQuery();
	PG_TRY();
	{
		refresh_with_events(utility, view);
	}
	PG_FINALLY();
	{
		if (began_events)
			EventTriggerEndCompleteQuery();
	}
	PG_END_TRY();
}
