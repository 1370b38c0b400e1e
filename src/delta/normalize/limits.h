/*
 * limits.h
 *		Recognizing a LIMIT that can leave no row out.
 */
#ifndef PROTONBASE_LIMITS_H
#define PROTONBASE_LIMITS_H

#include "nodes/parsenodes.h"

/* Has the query a LIMIT above zero and no OFFSET, and at most one row to apply them to?
 */
extern bool limit_is_idle(const Query *query);

#endif
