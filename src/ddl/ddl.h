/*
 * ddl.h
 *		Following utility statements, and running those that concern our views.
 */
#ifndef PROTONBASE_DDL_H
#define PROTONBASE_DDL_H

extern void ddl_init(void);

/* Have the logs follow the changes to tables that no statement's end has dealt with. */
extern void ddl_before_commit(void);

#endif
