/*
 * packer.h
 *		Rows of a log, formed end to end just as a pack holds them.
 */
#ifndef PROTONBASE_CHANGELOG_PACKER_H
#define PROTONBASE_CHANGELOG_PACKER_H

#include "access/htup_details.h"

typedef struct Packer
{
	TupleDesc columns; /* of the log */
	Size capacity;	   /* of one pack */
	char *rows;
	Size used;
	Size allocated;
	int nrows;
} Packer;

/* Its memory comes from the current context. */
extern void packer_init(Packer *packer, TupleDesc columns);

/*
 * Add a row, less its transaction and command.  Returns false if it is too large for a
 * pack, or has values out of line, unless those are references (see large.c).
 */
extern bool packer_add(Packer *packer, const Datum *values, const bool *isnull,
					   bool has_references);

/* Point "row" at the row at this offset, and return the offset of the next. */
extern Size packer_row(const Packer *packer, Size offset, HeapTuple row);

/* The end of the longest run of rows from this offset on that one pack can hold. */
extern Size packer_run(const Packer *packer, Size start);

/* The value of the "pack" column for a run of rows. */
extern Datum packer_pack(const Packer *packer, Size start, Size end);

#endif
