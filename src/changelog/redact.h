/*
 * redact.h
 *		Removing the past versions of some rows from a log, and from its files.
 */
#ifndef PROTONBASE_REDACT_H
#define PROTONBASE_REDACT_H

#include "changelog/changelog.h"

/* Must give the same answer for equal rows.  Excluded columns are null. */
typedef bool (*RowTest)(TupleTableSlot *row, void *arg);

/*
 * Remove the changes to the rows that pass the test, except for the insertions of those
 * that the relation still holds, if it keeps history.  Returns how many went.  Raises an
 * error if a reader has yet to read one of those that go.  The caller holds both locks of
 * erase.h.
 */
extern int64 changelog_redact(Relation relation, RowTest test, void *arg);

/* The same for all rows, after which the history begins again, for this cause. */
extern int64 changelog_redact_all(Relation relation, const char *cause);

#endif
