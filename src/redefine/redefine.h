/*
 * redefine.h
 *		Changing the query or the columns of a view that others use.
 */
#ifndef PROTONBASE_REDEFINE_H
#define PROTONBASE_REDEFINE_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

extern void redefine_init(void);

/* Lock out the readers of all that the transaction has redefined, and drop the remains.
 */
extern void redefine_before_commit(void);

/* ---- widen.c: ALTER TABLE under views ---- */

typedef struct Widening Widening;

/*
 * Before the statement takes its locks: get the views that it would be refused for out of
 * its way.  Returns NULL if there are none.
 */
extern Widening *widening_begin(AlterTableStmt *stmt);

/* When the logs have followed the statement: have those views follow too. */
extern void widening_end(Widening *widening);

/* The tables whose columns change with those of a table or composite type. */
extern List *tables_under(Oid target, LOCKMODE lockmode);

/* ---- rowtype.c ---- */

/*
 * The server lets a column be retyped under a view that reads it only as part of a whole
 * row, or in a function.  Have such views recompute, even if the column gets its old type
 * back first.
 */
extern void outdate_whole_row_views(Oid relid);

#endif
