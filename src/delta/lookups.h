/*
 * lookups.h
 *		What a temporal join has looked up, in a dump.
 *
 * "tables" are the view's hidden tables.  Call these as the view's owner.
 */
#ifndef PROTONBASE_LOOKUPS_H
#define PROTONBASE_LOOKUPS_H

#include "delta/delta.h"
#include "dump/dump.h"

#define LOOKUPS_KIND "lookups"

/* The relations whose past is in those tables.  Needs no owner. */
extern List *lookups_relations(const List *tables);

/* Does one of them hold a lookup, under the active snapshot? */
extern bool lookups_exist(const List *tables);

/* Does the view read any past for which it has no such table? */
extern bool lookups_are_unkept(ViewPlan *plan, const List *tables);

/* Write the lookups that the view has made, and those that its next refresh would. */
extern void lookups_dump(ViewPlan *plan, const List *tables, Dump *dump);

/*
 * Take up any that have been restored, and return the new list of hidden tables.  The
 * caller holds the refresh lock, and goes on to plan_provide_recalls().
 */
extern List *lookups_restore(const ViewPlan *plan, List *tables);

#endif
