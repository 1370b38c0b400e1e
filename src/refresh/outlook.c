/*
 * outlook.c
 *		What a view's next refresh would find, given the catalogs as they are now.
 *
 * A view's stored state describes its last refresh.  Definitions and privileges may have
 * changed since, and only its plan can tell.  Planning locks the view's tables, so we do
 * it in a subtransaction that gives up at once if it has to wait, and that we roll back.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"

#include "refresh/pipeline.h"

typedef struct Inquiry
{
	const ViewState *state;
	Outlook outlook;
} Inquiry;

static void
inquire(void *arg)
{
	Inquiry *inquiry = arg;
	const ViewState *state = inquiry->state;
	Caller caller = become_owner(state->view);
	Outlook outlook;
	ViewPlan *plan;

	set_config_option("lock_timeout", "1ms", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	LockRelationOid(state->view, AccessShareLock);
	managed_state(state->view);
	plan = view_plan(state->view);
	outlook = (Outlook){
		.obstacle = plan->obstacle ? pstrdup(plan->obstacle) : NULL,
		.is_redefined = plan->obstacle == NULL && plan->fingerprint != state->fingerprint,
		.lacks_inputs = list_difference_oid(view_wanted_inputs(plan, DEBUG1),
											reader_inputs(state->view)) != NIL,
		.reads_clock = plan->reads_clock};
	inquiry->outlook = outlook;

	plan_check_privileges(plan);
	inquiry->outlook.may_run = true;

	/* A timeout that struck as its lock was granted must not outlive us. */
	CHECK_FOR_INTERRUPTS();
	become_caller(caller);
}

/* Keeps no lock.  If the view cannot be planned just now, its state is taken as true. */
Outlook
view_outlook(const ViewState *state)
{
	Inquiry inquiry = {state, {.obstacle = state->obstacle}};
	ErrorData *error = attempt_and_undo(inquire, &inquiry);

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return inquiry.outlook;
}
