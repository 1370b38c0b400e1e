/*
 * only.h
 *		The scan of ONLY a table that has inheritance children.
 */
#ifndef PROTONBASE_ONLY_H
#define PROTONBASE_ONLY_H

#include "delta/operators/operator.h"

/* A descendant whose changes are taken out of its ancestor's, or put back. */
typedef struct Excluded
{
	Oid relid;
	bool adds;
	DeltaOp *scan; /* of the same columns; set by scan_only() */
} Excluded;

/* Lock a table's descendants, and list those that scan_only() needs tracked. */
extern List *tables_to_exclude(Oid relid);

/* scan_table(), for the table's own rows. */
extern DeltaOp *scan_only(Relation relation, List *attnos);

/* Make the delta of the whole family that of the scan.  Its former bags stay as they are.
 */
extern void exclude_descendants(Evaluation *eval, const TableScan *scan, Delta *delta);

#endif
