/*
 * columns.h
 *		Which columns of its inputs a view reads from their logs.
 */
#ifndef PROTONBASE_DELTA_COLUMNS_H
#define PROTONBASE_DELTA_COLUMNS_H

#include "delta/delta.h"

/* Their attribute numbers; none if no delta of the plan reads this relation. */
extern Bitmapset *plan_input_columns(const ViewPlan *plan, Oid relid);

#endif
