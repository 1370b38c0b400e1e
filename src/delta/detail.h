/*
 * detail.h
 *		The inside of a ViewPlan.
 */
#ifndef PROTONBASE_DELTA_DETAIL_H
#define PROTONBASE_DELTA_DETAIL_H

#include "delta/compile/compile.h"
#include "delta/delta.h"

/* What environment.c need not work out at each refresh. */
typedef struct Environment
{
	uint64 definitions;	  /* a checksum of those whose change discards the plan */
	List *libraries;	  /* paths, as String nodes */
	List *dictionaries;	  /* likewise */
	uint64 planned_under; /* the whole checksum, when the cached plans were made */
} Environment;

typedef struct PlanDetail
{
	MemoryContext context;
	bool valid;
	Query *query; /* rewritten, but otherwise as the user gave it */
	QueryFacts facts;
	Environment environment;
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
	double size;		   /* 0 until plan_size() */
	bool unique_known;
	List *unique;			 /* see plan_unique_columns() */
	struct Screens *screens; /* NULL until a refresh has looked for them */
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

extern void keyed_derive(Evaluation *eval, const Bitmapset *unique_columns,
						 ViewChange *change);

/* state.c */
extern Oid create_hidden_table(const char *name, TupleDesc columns, List *names);

/* recalls.c */

/* If the name is the prefix and then a number, that number; else 0. */
extern Oid number_after(const char *name, const char *prefix);
extern Oid recalled_relation(Oid table);

/* "values" stand for the instant and the further columns, and "names" for the latter. */
extern Oid create_recall_table(const ViewPlan *plan, Oid relid, List *names,
							   List *values);
extern Query *query_with_recalls(const Query *query, const Select *select);

/* seed.c, sweep.c */
struct Recall;
extern void recall_seed(ViewPlan *plan, const List *state_tables,
						const struct Recall *recall);
extern void sweep_recalls(Evaluation *eval, bool by_delta);

/* cost.c */
extern double table_rows(Oid relid);
extern bool recomputing_is_cheaper(Evaluation *eval, bool netted);

/* signature.c: for any operator but the scan of an input */
extern const char *operator_signature(DeltaOp *op);

/* fingerprint.c: hashes of definitions as the catalogs have them now */
extern int64 plan_fingerprint(const ViewPlan *plan);
extern uint64 functions_checksum(const List *functions);
extern uint64 types_checksum(const List *types);
extern uint64 text_search_checksum(void);

/* environment.c: call once, in the plan's memory context */
extern void plan_prepare_environment(ViewPlan *plan);

/* files.c: paths are String nodes, and need not exist */
struct pg_tz;
extern List *library_files(const List *functions);
extern uint64 libraries_stamp(const List *paths);
extern List *dictionary_files(void);
extern uint64 dictionaries_stamp(const List *paths);
extern uint64 zone_checksum(const struct pg_tz *zone);
extern uint64 all_zones_stamp(void);

/* cache.c */
extern void plan_cache_add(ViewPlan *plan);
extern void plan_cache_depend(ViewPlan *plan, Oid relid);
extern ViewPlan *plan_cache_find(Oid view);
extern void plan_cache_sweep(void);

#endif
