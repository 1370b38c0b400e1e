/*
 * init.c
 *		The settings of change logs, and their part in ending a transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/guc.h"

#include "changelog/author.h"
#include "changelog/internal.h"

int default_retention = SECS_PER_HOUR;
int max_log_size = 10 * 1024 * 1024;

void
changelog_before_commit(bool preparing)
{
	track_deferred();
	if (!preparing)
		track_before_commit();
	commits_record(preparing);
}

static void
end_transaction(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE &&
		event != XACT_EVENT_ABORT)
		return;
	commits_end_transaction();
	track_end_transaction();
	breaks_end_transaction();
	capture_end_transaction();
}

void
changelog_init(void)
{
	DefineCustomIntVariable(
		"protonbase.history_retention",
		"How far back time travel reaches on relations without a retention of their own.",
		NULL, &default_retention, default_retention, 0, INT_MAX, PGC_SUSET, GUC_UNIT_S,
		NULL, NULL, NULL);
	DefineCustomIntVariable(
		"protonbase.max_log_size", "The size past which a change log is cut.",
		"History goes first, then the changes that lagging views and streams have not "
		"read.",
		&max_log_size, max_log_size, 64, INT_MAX, PGC_SUSET, GUC_UNIT_KB, NULL, NULL,
		NULL);

	author_init();
	cache_init();
	statement_init();
	clock_init();
	heartbeat_init();
	RegisterXactCallback(end_transaction, NULL);
}
