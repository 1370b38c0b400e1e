/*
 * causes.h
 *		The reasons why a query cannot be maintained.
 */
#ifndef PROTONBASE_CAUSES_H
#define PROTONBASE_CAUSES_H

#include "nodes/pg_list.h"

/* Start with all zero. */
typedef struct Causes
{
	List *obstacles;   /* String nodes, each once */
	List *remedies;	   /* likewise */
	const char *place; /* where those now being added are; NULL for the query itself */
} Causes;

/* "remedy" is a way past the obstacle that leaves the query alone, or NULL. */
extern void causes_add(Causes *causes, const char *obstacle, const char *remedy);

/* All the obstacles as one phrase, or NULL if there is none. */
extern const char *causes_obstacle(const Causes *causes);

/* All the remedies as one sentence with no full stop, or NULL if there is no obstacle. */
extern const char *causes_remedy(const Causes *causes);

#endif
