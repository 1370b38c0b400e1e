/*
 * refit.h
 *		Keeping what a view has stored when the columns under it change.
 */
#ifndef PROTONBASE_REFIT_H
#define PROTONBASE_REFIT_H

#include "delta/delta.h"

/*
 * shape.c.  For two plans with no obstacle, of one query text before and after columns
 * under it were renumbered or widened: if this is the same for both, they give the same
 * values, and their state is the same.
 */
extern uint64 plan_shape(const ViewPlan *plan);

/* A relation that has lost columns. */
typedef struct Renumbering
{
	Oid relid;
	const AttrNumber *targets; /* the new number of each former column, or 0 */
} Renumbering;

/*
 * recalls.c.  A new recall table, with the lookups that the snapshot sees in "table",
 * and with the types that the plan has now.  InvalidOid if the relation that it recalls
 * is gone, or if that would be just a copy, unless "always".  "renumbering" may be NULL.
 */
extern Oid plan_refit_recall(const ViewPlan *plan, Oid table,
							 const Renumbering *renumbering, bool always,
							 Snapshot snapshot);

#endif
