/*
 * scratch.h
 *		Memory for what one comparison or hash detoasts and takes apart.
 */
#ifndef PROTONBASE_SCRATCH_H
#define PROTONBASE_SCRATCH_H

#include "utils/memutils.h"

extern MemoryContext rows_scratch;

/* Returns the caller's context, for leave_scratch(). */
static inline MemoryContext
enter_scratch(void)
{
	if (rows_scratch == NULL)
		rows_scratch = AllocSetContextCreate(
			TopMemoryContext, "protonbase key comparison", ALLOCSET_DEFAULT_SIZES);
	return MemoryContextSwitchTo(rows_scratch);
}

/* Comparisons nest, and the outermost frees the memory of all. */
static inline void
leave_scratch(MemoryContext caller)
{
	MemoryContextSwitchTo(caller);
	if (caller != rows_scratch)
		MemoryContextReset(rows_scratch);
}

#endif
