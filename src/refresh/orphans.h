/*
 * orphans.h
 *		Erasing the past rows of a copy whose values its source no longer has.
 */
#ifndef PROTONBASE_ORPHANS_H
#define PROTONBASE_ORPHANS_H

#include "refresh/lineage.h"

/*
 * Compare the columns that are plain copies with the source's rows and its history.
 * Returns how many changes went.  The caller has locked both logs, as for a purge.
 */
extern int64 orphans_erase(Relation copy, const Lineage *lineage, Relation source);

#endif
