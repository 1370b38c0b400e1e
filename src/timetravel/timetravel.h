/*
 * timetravel.h
 *		Reading relations as they were.
 */
#ifndef PROTONBASE_TIMETRAVEL_H
#define PROTONBASE_TIMETRAVEL_H

#include "nodes/primnodes.h"

extern void timetravel_init(void);

/*
 * If this calls protonbase.as_of(), the relation that it reads; else InvalidOid.
 * The instant is the call's second argument.
 */
extern Oid as_of_relation(const FuncExpr *call);

#endif
