/*
 * notify.c
 *		Telling listeners which views a transaction has changed.
 *
 * A transaction that has run NOTIFY cannot be prepared, and one that has refreshed a
 * view can.  So we notify only as it commits, and a prepared one tells nobody.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/async.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "refresh/internal.h"

#define NOTIFY_CHANNEL "protonbase"

typedef struct Notice
{
	Oid view;
	SubTransactionId subtransaction;
} Notice;

/* In the order of the views' first changes; in TopTransactionContext. */
static List *notices = NIL;

void
notify_at_commit(Oid view)
{
	MemoryContext caller;
	Notice *notice;
	ListCell *cell;

	foreach(cell, notices)
		if (((Notice *) lfirst(cell))->view == view)
			return;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	notice = palloc(sizeof(Notice));
	*notice = (Notice){view, GetCurrentSubTransactionId()};
	notices = lappend(notices, notice);
	MemoryContextSwitchTo(caller);
}

void
notify_listeners(void)
{
	ListCell *cell;

	foreach(cell, notices)
	{
		Oid view = ((Notice *) lfirst(cell))->view;

		if (get_rel_name(view) != NULL)
			Async_Notify(NOTIFY_CHANNEL, qualified_name(view));
	}
}

static void
end_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT ||
		event == XACT_EVENT_PREPARE)
		notices = NIL;
}

static void
end_subtransaction(SubXactEvent event, SubTransactionId ended, SubTransactionId parent,
				   void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && notices != NIL &&
		   ((Notice *) llast(notices))->subtransaction >= ended)
		notices = list_delete_last(notices);
}

void
notify_init(void)
{
	RegisterXactCallback(end_transaction, NULL);
	RegisterSubXactCallback(end_subtransaction, NULL);
}
