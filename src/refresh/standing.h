/*
 * standing.h
 *		Where a view stands for a reader, who must neither write nor wait for a refresh.
 */
#ifndef PROTONBASE_STANDING_H
#define PROTONBASE_STANDING_H

#include "delta/delta.h"
#include "refresh/refresh.h"

typedef struct Standing
{
	ViewPlan *plan;
	ViewState *state;	   /* as the snapshot sees it; NULL if it does not */
	const char *obstacle;  /* why no delta can be had, or NULL */
	bool is_redefined;	   /* if so: plans made for it before may be wrong */
	LogPosition *position; /* if not: as the snapshot sees it... */
	List *changed;		   /* ...and the inputs whose logs go on from there */
} Standing;

/*
 * Call as the owner of a locked view, under the active snapshot.  Locks its tables, and
 * raises an error if the owner may not read them.
 */
extern Standing view_standing(Oid view);

#endif
