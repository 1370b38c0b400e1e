/*
 * table.h
 *		Watching DDL on tables, for the sake of their change logs.
 */
#ifndef PROTONBASE_DDL_TABLE_H
#define PROTONBASE_DDL_TABLE_H

#include "nodes/parsenodes.h"

/* table.c.  Call it before installing hooks that expect logs to be up to date. */
extern void table_ddl_init(void);

/* Run a statement, and then have the logs follow what it did to their tables. */
extern void table_watch_statement(Node *stmt, void (*run)(void *), void *arg);

/* table_drop.c */
extern void table_before_drop(DropStmt *stmt);

#endif
