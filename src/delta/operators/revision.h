/*
 * revision.h
 *		Scans of which neither version is what the table shows.
 */
#ifndef PROTONBASE_REVISION_H
#define PROTONBASE_REVISION_H

#include "delta/operators/operator.h"
#include "rows/ledger.h"

/* Where an evaluation starts from, if that is not the view's position. */
typedef struct Revision
{
	Overlay *former; /* of a stage: it gives the old rows; or NULL */
	Ledger *lead;	 /* of an input: the table's rows, less the old ones; or NULL */
	Delta *leads[2]; /* the same for each Version; worked out when needed */
} Revision;

/* That of an input or a stage; at first, all zero. */
static inline Revision *
revision_of(Evaluation *eval, const Change *change)
{
	return evaluation_note(eval, change, sizeof(Revision));
}

/* Emit the scan as its Revision has it, or return false if that has no bearing. */
extern bool emit_revised(TableScan *scan, const Change *change, Select *select,
						 Version version, Rows *rows);

#endif
