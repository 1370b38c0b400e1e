/*
 * tally.h
 *		Counting the rows that capture sees, to notice those that it does not.
 */
#ifndef PROTONBASE_CHANGELOG_TALLY_H
#define PROTONBASE_CHANGELOG_TALLY_H

#include "nodes/plannodes.h"

extern void tally_init(void);

/* Before commit: cut the logs of tables that have had more writes than capture saw. */
extern void tally_cut_bypassed_logs(void);

/* Capture has seen an insert, an update or a delete, whether or not it logs it. */
extern void tally_change(Oid relid, bool has_old, bool has_new);

/* A statement that changes rows is about to run. */
extern void tally_statement(const PlannedStmt *plan);

/* The table's capture or storage is new, so this transaction's counts tell nothing. */
extern void tally_excuse(Oid relid);

#endif
