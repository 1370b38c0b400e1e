/*
 * indirect.c
 *		What a plan reaches through the bodies of SQL functions, and through policies.
 */
#include "postgres.h"

#include "delta/detail.h"
#include "delta/indirect.h"
#include "delta/normalize/inline.h"

bool
plan_reads_indirectly(const ViewPlan *plan)
{
	return plan->detail->facts.reads_indirectly;
}

bool
plan_has_inlined_readers(const ViewPlan *plan)
{
	return plan->detail->facts.takes_readers;
}

/* An inlined function may need no path today, and be replaced by one that does. */
bool
plan_wants_search_path(const ViewPlan *plan, const char *path)
{
	return plan->detail->facts.inlined != NIL ||
		   query_depends_on_path(plan->detail->query, path);
}
