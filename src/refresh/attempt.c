/*
 * attempt.c
 *		Work that can fail without failing its transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "refresh/pipeline.h"

static ErrorData *
run_in_subtransaction(void (*action)(void *), void *arg, bool keep)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		action(arg);
		if (keep)
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

/* Run an action in a subtransaction.  If it fails, undo it and return the error. */
ErrorData *
attempt(void (*action)(void *), void *arg)
{
	return run_in_subtransaction(action, arg, true);
}

/* The same, but undo it in any case, which releases its locks. */
ErrorData *
attempt_and_undo(void (*action)(void *), void *arg)
{
	return run_in_subtransaction(action, arg, false);
}
