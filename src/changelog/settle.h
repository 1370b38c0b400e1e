/*
 * settle.h
 *		Reading logs while a statement of ours is still writing them.
 */
#ifndef PROTONBASE_SETTLE_H
#define PROTONBASE_SETTLE_H

#include "changelog/changelog.h"

/* Were we called by a statement that changes rows, or by a trigger? */
extern bool changelog_in_write(void);

/*
 * Have the logs of these relations show all that running statements of ours have done
 * so far.  Returns false in the rare places where they cannot; then only the relations
 * themselves may be read.
 */
extern bool changelog_settle(List *relids);

/* Does the relation have a log that writers are writing, with capture intact? */
extern bool changelog_is_live(Oid relid);

/* Keep writers away from the relation until we commit, unless that means waiting. */
extern bool changelog_try_block_writers(Oid relid);

#endif
