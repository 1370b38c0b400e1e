/*
 * exclude.h
 *		The columns that the option history_exclude keeps out of history.
 *
 * A relation excludes those that it names, those that a table above it names, and the
 * generated columns that are computed from any of these.  A view also excludes its copies
 * of such columns.  Whoever reads the past or a
 * stream gets nulls for them.  A log holds their values only for views and sinks.
 */
#ifndef PROTONBASE_EXCLUDE_H
#define PROTONBASE_EXCLUDE_H

#include "changelog/changelog.h"

#define EXCLUDE_OPTION "history_exclude"

/* Their attribute numbers.  Any lock on the relation keeps these as they are. */
extern Bitmapset *history_excluded(Oid relid);

/* Does that lack a column, because the running statement has just renamed it? */
extern bool exclusion_lags(Oid relid);

/* Those of all its other columns. */
extern Bitmapset *history_columns(Relation relation);

/* Does an expression read one of these columns of a range table entry, or its whole row?
 */
extern bool reads_excluded(Node *expression, Index varno, const Bitmapset *excluded);

/* Report, at this level, each name in the relation's option that is no column of it. */
extern void exclusion_check_names(Oid relid, int level);

/*
 * Act on any change to what the relation, which may be gone, excludes.  If a column is
 * excluded no longer, its history begins again.
 */
extern void exclusion_follow(Oid relid);

/* At startup: how to find a view's copies, and to have those above a relation follow. */
extern void exclusion_register_views(Bitmapset *(*inherited)(Oid view),
									 void (*pass_up)(Oid relid));

/* Follow a column's new name, or with NULL its removal, in the relation and below it. */
extern void exclusion_rename_column(Oid relid, const char *from, const char *to);

/* For pruning: clear the values that all views and sinks have read. */
extern void exclusion_scrub(Oid relid);

#endif
