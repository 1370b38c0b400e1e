/*
 * cancel.c
 *		Telling a cancellation of the statement from those that we bring on ourselves.
 *
 * The server has one flag for all of them.  So a user's request that coincides with a
 * short lock_timeout of ours, or with the limit on a delta, raises no error of its own,
 * and would be lost when we carry on.  Only the signal says who sent it.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "utils/timeout.h"

#include "catalog/cancel.h"

static struct sigaction servers_action;
static volatile sig_atomic_t requests = 0;

static void
count_request(int number, siginfo_t *info, void *context)
{
	if (info->si_pid != MyProcPid)
		requests = (requests + 1) % PG_INT16_MAX;
	if (servers_action.sa_flags & SA_SIGINFO)
		servers_action.sa_sigaction(number, info, context);
	else
		servers_action.sa_handler(number);
}

/* A backend sets its handlers only after it has inherited this library. */
static void
start_counting(void)
{
	static bool has_started = false;
	struct sigaction action;

	if (has_started)
		return;
	has_started = true;
	if (sigaction(SIGINT, NULL, &servers_action) != 0 ||
		servers_action.sa_handler == SIG_IGN || servers_action.sa_handler == SIG_DFL)
		return;
	action = servers_action;
	action.sa_sigaction = count_request;
	action.sa_flags |= SA_SIGINFO;
	sigaction(SIGINT, &action, NULL);
}

CancelMark
cancel_mark(void)
{
	start_counting();
	return (CancelMark){requests, get_timeout_active(STATEMENT_TIMEOUT)};
}

const char *
cancel_since(CancelMark mark)
{
	if (mark.statement_is_timed && !get_timeout_active(STATEMENT_TIMEOUT))
		return "canceling statement due to statement timeout";
	return requests != mark.requests ? "canceling statement due to user request" : NULL;
}
