/*
 * tally.h
 *		Counting the rows that capture sees, to notice those that it does not.
 */
#ifndef PROTONBASE_CHANGELOG_TALLY_H
#define PROTONBASE_CHANGELOG_TALLY_H

#include "nodes/plannodes.h"

/* Call this after refresh_init(), so that on-commit views learn of a cut in time. */
extern void tally_init(void);

/* Capture has seen an insert, an update or a delete, whether or not it logs it. */
extern void tally_change(Oid relid, bool has_old, bool has_new);

/* A statement that changes rows is about to run. */
extern void tally_statement(const PlannedStmt *plan);

/* The table's capture or storage is new, so this transaction's counts tell nothing. */
extern void tally_excuse(Oid relid);

#endif
