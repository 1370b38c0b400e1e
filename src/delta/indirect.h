/*
 * indirect.h
 *		What a plan reaches through the bodies of SQL functions, and through policies.
 */
#ifndef PROTONBASE_INDIRECT_H
#define PROTONBASE_INDIRECT_H

#include "delta/delta.h"

/* May it have tables to which pg_depend does not lead from the view? */
extern bool plan_reads_indirectly(const ViewPlan *plan);

/* Has it inlined a function that claims to be immutable, and reads tables? */
extern bool plan_has_inlined_readers(const ViewPlan *plan);

/* Should the view keep this search_path for its SQL functions?  Call it as the owner. */
extern bool plan_wants_search_path(const ViewPlan *plan, const char *path);

#endif
