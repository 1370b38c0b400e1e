/*
 * bounds.h
 *		Comparisons with a bound that each key has its own of.
 */
#ifndef PROTONBASE_BOUNDS_H
#define PROTONBASE_BOUNDS_H

#include "delta/operators/operator.h"

/* All that an operator reads of the rows of a watched input. */
typedef struct Bounds
{
	List *conditions;  /* bound comparisons, of which it needs just the truth */
	Bitmapset *steady; /* the columns that it reads otherwise, among them a unique key */
} Bounds;

extern Bounds *bounds_create(DeltaOp *watched, List *conditions, Bitmapset *steady);
extern Bounds *bounds_of_join(const DeltaOp *join);
extern List *bounds_probes(Evaluation *eval, const Bounds *bounds, List *conditions,
						   Delta **delta);

#endif
