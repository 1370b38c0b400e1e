/*
 * rounding.h
 *		Netting rows that differ only in the last digits of their floats.
 */
#ifndef PROTONBASE_ROUNDING_H
#define PROTONBASE_ROUNDING_H

#include "rows/rows.h"

/* Use up a tally of such rows, and return one in which they have cancelled too. */
extern Tally *tally_without_rounding(Tally *exact, TupleDesc desc);

#endif
