/*
 * query.h
 *		Building Query trees over tables and bags, and running them.
 *
 * No SQL text is involved: trees go straight to the planner.
 */
#ifndef PROTONBASE_QUERY_H
#define PROTONBASE_QUERY_H

#include "datatype/timestamp.h"
#include "nodes/pathnodes.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "utils/queryenvironment.h"

#include "apply/apply.h"

/*
 * ---- expr.c ----
 *
 * An operator's expressions are "bound": Var(1, n) is column n of its first input
 * and Var(2, n) of its second, at any depth of subquery.  In a user's query, the
 * "terms" are what a lower step computes: Vars, aggregates and window functions.
 */
#define FIRST 1
#define SECOND 2

extern List *expr_terms(List *terms, Node *expr, List *whole);
extern int term_position(List *terms, Node *term);
extern List *terms_add(List *terms, Node *term);
extern Node *expr_bind(Node *expr, List *first, List *second);
extern Node *expr_substitute(Node *expr, List *first, List *second);
extern Bitmapset *expr_varnos(Node *expr);
extern Bitmapset *expr_columns(Node *expr, int varno);
extern bool expr_is_closed(Node *expr, int levels);
extern bool expr_is_dependent(Node *expr);
extern bool is_index_operator(Oid opno);
extern bool expr_is_safe(Node *condition);
extern Var *expr_as_column(Node *expr);
extern List *condition_arguments(Node *condition);

/* ---- make.c ---- */

extern Var *desc_var(TupleDesc desc, int varno, int attno);
extern List *desc_vars(TupleDesc desc, int varno);
extern TupleDesc desc_of(List *exprs);
extern Node *make_null_like(Node *expr);
extern Node *make_null_test(Node *expr, NullTestType test);
extern Node *make_boolean_test(Node *expr, BoolTestType type);
extern Node *make_case(Node *condition, Node *then, Node *otherwise);
extern Node *make_coalesce(Node *value, Node *otherwise);
extern Node *make_call(Oid function, List *arguments);
extern Node *make_equality(Node *left, Node *right);
extern Node *make_subscript(Node *array, Node *lower, Node *upper);
extern Node *make_int4(int32 value);
extern Node *make_int8(int64 value);
extern Node *make_sublink(SubLinkType type, Query *query);
extern SortGroupClause *make_group_clause(Oid type);
extern SortGroupClause *make_sort_clause(int column, Oid sortop);
extern Node *make_reference(int rtindex);
extern Node *make_parameter(int number, Oid type);

/* ---- weight.c: those with a context are walkers, which ignore it ---- */

extern bool calls_costly_function(Node *node, void *context);
extern bool expr_is_large(Node *expr);
extern bool expr_is_heavy(Node *expr);
extern Query *query_fence(Query *query);
extern void query_mark_materialized(Query *query);
extern bool query_is_materialized(const Query *query);
extern bool fence_materialized(Node *node, void *context);

/* ---- clock.c ---- */

#define OLD_CLOCK_PARAM 1 /* the value of now() at the previous refresh */

extern bool is_clock(Node *node);
extern bool is_statement_clock(Node *node);
extern void spell_out_clock(FuncExpr *call);
extern bool expr_reads_clock(Node *expr);
extern Node *expr_rewind_clock(Node *expr);

/* ---- evaluation.c ---- */

typedef struct PlanCache
{
	MemoryContext context;
	List *entries;
} PlanCache;

/*
 * One pass over a view's plan, which it does not change.  All that the pass finds is kept
 * here, so any number can be under way, of one plan or of several.  It reads under the
 * active snapshot, and lives in the context of its bags.
 */
typedef struct Evaluation
{
	struct ViewPlan *plan;
	PlanCache *plans;
	BagPool *bags;
	TimestampTz old_clock;	   /* now(), as the view's stored rows saw it */
	TimestampTz clock;		   /* and as its query sees it now */
	bool writes;			   /* its state, rather than overlay it */
	List *state_tables;		   /* for each stage, and then perhaps others */
	List *recalls;			   /* copies of the plan's, with their tables */
	const List *recall_tables; /* from which those were chosen */
	int64 rewind_memory;	   /* what is left for finding old rows by hash */
	struct notes_hash *notes;
} Evaluation;

/* What is known so far of an operator, stage or input; at first, all zero. */
extern void *evaluation_note(Evaluation *eval, const void *subject, size_t size);
extern bool evaluation_clock_moved(const Evaluation *eval);

/* ---- readings.c ---- */

extern bool is_clock_reading(Node *node);
extern List *clock_readings(Node *expr);
extern bool readings_moved(Evaluation *eval, const List *readings);
extern bool readings_stepped(Evaluation *eval, const List *readings);

/* ---- select.c ---- */

/* What a statement's named tuplestores and parameters stand for. */
typedef struct Bindings
{
	List *bags;
	List *hashable;	  /* Strings: the names of the bags that bagscan.c may hash */
	List *parameters; /* Consts, numbered after the old clock */
} Bindings;

/* One level of a statement under construction. */
typedef struct Select
{
	Evaluation *eval; /* NULL if it is of no view's plan */
	Query *query;
	Bindings *bindings;
	bool reads_all;	 /* it reads its tables whole, and does not start from a change */
	const void *tap; /* an operator whose columns the caller wants... */
	List *tapped;	 /* ...and those columns, once it has been emitted */
} Select;

/* A piece of a Select's FROM clause, and the expressions that it yields. */
typedef struct Rows
{
	Node *from;
	List *columns;
} Rows;

extern Query *make_query(void);
extern Alias *make_column_names(const char *name, int count);
extern List *make_target_list(List *exprs);
extern Select *select_statement(Evaluation *eval);
extern Select *select_begin(const Select *parent);
extern Rows select_table(Select *select, Oid relid, List *columns);
extern Rows select_bag(Select *select, Bag *bag);
extern Rows select_hashable_bag(Select *select, Bag *bag);
extern Rows select_function(Select *select, FuncExpr *call, int count);
extern Rows select_one_row(Select *select);
extern Rows select_subquery(Select *select, Query *subquery, bool lateral);
extern Node *select_value(const Select *select, Const *value);
extern Node *select_pointer(const Select *select, void *pointer);
extern Rows select_filter(Rows rows, List *quals);
extern Rows select_join(Select *select, JoinType type, Rows left, Rows right,
						List *quals);
extern Node *select_exists(Select *inner, Rows rows, List *outer, List *quals);
extern Query *select_finish(Select *select, Rows rows);
extern Query *select_union_all(List *arms, TupleDesc desc);
extern void query_drop_unused_joins(Query *query);
extern Bitmapset *jointree_relids(Node *node);

/*
 * Have a view's entry read fresh, whatever its options.  It then has a list of functions,
 * like the call of protonbase.fresh() that it stands for, and no other table's entry
 * does.
 */
static inline void
entry_ask_fresh(RangeTblEntry *rte)
{
	rte->functions = list_make1(makeNode(RangeTblFunction));
}

static inline bool
entry_asks_fresh(const RangeTblEntry *rte)
{
	return rte->functions != NIL;
}

/* ---- run.c ---- */

extern void plan_cache_reset(PlanCache *cache);
extern PlannedStmt *plan_cache_fetch(const PlanCache *cache, const Node *key);
extern void plan_cache_store(PlanCache *cache, const Node *key, const PlannedStmt *plan);
extern PlannedStmt *select_plan(const Select *select);
extern void run_select(const Select *select, RowSink sink, void *arg);
extern void run_query(Query *query, RowSink sink, void *arg);
extern void run_as_written(const Select *select, RowSink sink, void *arg);
extern void run_plan(const Select *select, PlannedStmt *plan, RowSink sink, void *arg);
extern char *bag_name(int position);

/* ---- planning.c ---- */

extern void planning_init(void);
extern PlannedStmt *plan_delta_query(Query *query, const Bindings *bindings,
									 const char *source);

/* ---- bagscan.c ---- */

/* How a query that runs is given a bag. */
typedef struct BoundBag
{
	EphemeralNamedRelationData named;
	Bag *bag;
} BoundBag;

/*
 * A bag that never spills, and goes with the current memory context.  It is hashed once
 * for all queries, so fill it before the first.
 */
extern Bag *bagscan_lasting_bag(TupleDesc desc);

extern void bagscan_init(void);
extern void bagscan_add_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte);

#endif
