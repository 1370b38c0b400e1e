/*
 * scrub.h
 *		Clearing excluded columns from the rows of a log.
 */
#ifndef PROTONBASE_SCRUB_H
#define PROTONBASE_SCRUB_H

#include "changelog/internal.h"

/*
 * Make these columns null in the transactions that committed after "after", up to the
 * first that a view or sink has yet to read.  Returns the commit time of the last, or
 * "after".  The caller has locked out other pruners and new readers.
 */
extern TimestampTz log_scrub(Oid relid, const Bitmapset *columns, TimestampTz after);

#endif
