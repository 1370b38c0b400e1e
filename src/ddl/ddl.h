/*
 * ddl.h
 *		Following utility statements, and running those that concern our views.
 */
#ifndef PROTONBASE_DDL_H
#define PROTONBASE_DDL_H

/*
 * Call this between changelog_init() and refresh_init(): at commit, logs follow DDL after
 * views have been refreshed, and before the commit time is taken.
 */
extern void ddl_init(void);

#endif
