/*
 * detail.h
 *		The inside of a ViewPlan.
 */
#ifndef PROTONBASE_DELTA_DETAIL_H
#define PROTONBASE_DELTA_DETAIL_H

#include "delta/compile/compile.h"
#include "delta/delta.h"

typedef struct PlanDetail
{
	MemoryContext context;
	bool valid;
	Query *query; /* rewritten, but otherwise as the user gave it */
	QueryFacts facts;
	List *locked; /* every relation that its plans touch */
	PlanCache plans;
	TupleDesc desc;

	DeltaOp *root;	 /* NULL if there is an obstacle */
	List *operators; /* all of them, each after those that it reads */
	List *stages;	 /* likewise */
	List *inputs;
	List *recalls; /* of all the operators */

	const Key *key;		   /* NULL until plan_key() has chosen it... */
	struct Anchor *anchor; /* ...and this, if there is one */
	bool unique_known;
	List *unique; /* see plan_unique_columns() */
} PlanDetail;

/* Sets of these numbers say what a column of the view depends on. */
#define SOURCE_MANY 0	/* something that can differ between the rows of one key */
#define SOURCE_COSTLY 1 /* a user-defined function */
#define SOURCE_OF_ANCHOR(attno) (SOURCE_COSTLY + (attno))

/* A join or subquery between the anchor and the top of the tree. */
typedef struct Branch
{
	DeltaOp *op; /* with the anchor under its first input */
	Key *key;	 /* for a join that finds at most one row, by which key */
	int source;	 /* stands for its rows; those after it, for its columns */
} Branch;

/* A scan whose unique key the view shows. */
typedef struct Anchor
{
	DeltaOp *scan;
	Key *key; /* in the scan's columns */
	List *branches;
	List *sources;	  /* a Bitmapset for each column of the view */
	Bitmapset *shape; /* the sources that decide how many rows a key has */
} Anchor;

/* An index that a refresh would look rows up through. */
typedef struct Lookup
{
	TableScan *scan;
	List *attnos;
	bool for_join;
} Lookup;

extern int64 plan_fingerprint(const ViewPlan *plan);
extern void keyed_derive(ViewPlan *plan, const Bitmapset *unique_columns,
						 ViewChange *change);
extern List *plan_missing_lookups(const ViewPlan *plan);

/* state.c */
extern Oid create_hidden_table(const char *name, TupleDesc columns, List *names);

/* seed.c, sweep.c */
struct Recall;
extern void recall_seed(ViewPlan *plan, const struct Recall *recall);
extern void plan_sweep_recalls(ViewPlan *plan, bool by_delta);

/* cost.c */
extern double table_rows(Oid relid);
extern bool recomputing_is_cheaper(ViewPlan *plan, bool netted);

/* callees.c */
extern List *with_callees(const List *callers);

#endif
