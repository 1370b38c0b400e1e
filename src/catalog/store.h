/*
 * store.h
 *		Partial indexes on hidden tables.
 */
#ifndef PROTONBASE_STORE_H
#define PROTONBASE_STORE_H

#include "nodes/primnodes.h"

/* Like store_create_index(), for just the rows that meet a condition, or all if NULL. */
extern Oid store_create_index_where(Oid relid, const char *method, List *elements,
									Expr *condition);

#endif
