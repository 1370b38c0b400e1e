/*
 * estimates.h
 *		Keeping the planner from staking a plan on there being just one row.
 */
#ifndef PROTONBASE_ESTIMATES_H
#define PROTONBASE_ESTIMATES_H

#include "delta/query/query.h"

extern void estimates_init(void);

/*
 * Have the planner expect a few rows at least, or plan as it does for anyone.  Returns
 * the former choice, for the caller to put back, after an error too.
 */
extern bool estimates_hedge(bool hedge);

/* Has the statement such inputs that an estimate of one row is not to be trusted? */
extern bool estimates_are_doubtful(const Select *select);

#endif
