/*
 * large.h
 *		Large values, which a log copies only when their table lets go of them.
 */
#ifndef PROTONBASE_CHANGELOG_LARGE_H
#define PROTONBASE_CHANGELOG_LARGE_H

#include "changelog/internal.h"

/*
 * Add a new row to a log that has an index on its values.  "counterpart" is the other
 * row of an update, or NULL, and "route" leads from that to the log's columns.
 * May change "values", and leaks into the current memory context.
 */
extern void large_append(Appender *appender, TupleDesc columns, Datum *values,
						 const bool *isnull, const Route *route,
						 TupleTableSlot *counterpart);

/* What the copy of a large value is indexed by. */
extern Datum large_origin(Datum pointer);

/*
 * Give the references in the cursor's packed row their values, which last until its
 * next row.  If one is lost, the row becomes a cut.  May wait for a lock on the table.
 */
extern void large_resolve(LogCursor *cursor, TupleTableSlot *row);

/* Has this row, from unpack_next(), any references? */
static inline bool
packed_row_has_references(TupleTableSlot *row)
{
	return HeapTupleHasExternal(((MinimalTupleTableSlot *) row)->tuple);
}

/* Is this column of a packed row, which is deformed but not resolved, a reference? */
extern bool large_is_reference(TupleTableSlot *row, AttrNumber column);

/* Does the table alone have the value of this reference in the cursor's row? */
extern bool large_lacks_copy(LogCursor *cursor, AttrNumber column);

#endif
