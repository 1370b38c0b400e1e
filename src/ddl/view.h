/*
 * view.h
 *		The statements that carry our options, and REFRESH.
 */
#ifndef PROTONBASE_DDL_VIEW_H
#define PROTONBASE_DDL_VIEW_H

#include "tcop/utility.h"

/* utility.c.  Call it after table_ddl_init(). */
extern void view_ddl_init(void);

/* The arguments of ProcessUtility(). */
typedef struct Utility
{
	PlannedStmt *plan;
	const char *text;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo params;
	QueryEnvironment *environment;
	DestReceiver *dest;
	QueryCompletion *result;
} Utility;

extern void utility_run(const Utility *utility);
extern void utility_extend(Utility *utility, void (*run)(Utility *));
extern void utility_run_part(const Utility *utility);
extern Node *utility_writable_statement(Utility *utility);

/* options.c */
extern void create_with_options(Utility *utility);
extern void alter_with_options(Utility *utility);

/* refresh.c */
extern void refresh_statement(Utility *utility);

/* hints.c */
#define NOT_INSTALLED_HINT "Run CREATE EXTENSION protonbase_ivm in this database first."

extern void hints_init(void);

#endif
