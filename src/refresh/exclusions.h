/*
 * exclusions.h
 *		A view keeps out of its history the columns that its sources keep out of theirs.
 */
#ifndef PROTONBASE_EXCLUSIONS_H
#define PROTONBASE_EXCLUSIONS_H

extern void exclusions_init(void);

/* Call when a relation's excluded columns, or a plain view's query, have changed. */
extern void exclusions_pass_up(Oid relid);

#endif
