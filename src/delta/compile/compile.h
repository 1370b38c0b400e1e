/*
 * compile.h
 *		From a user's Query to an operator tree.
 */
#ifndef PROTONBASE_COMPILE_H
#define PROTONBASE_COMPILE_H

#include "delta/compile/reliance.h"
#include "delta/normalize/normalize.h"
#include "delta/operators/operator.h"

/* ---- admit.c: what a query reads, and whether we can maintain it ---- */

typedef struct QueryFacts
{
	Causes causes;		/* what cannot be maintained */
	List *levels;		/* the query and all its subqueries */
	List *relations;	/* every relation named, plain views included */
	List *tables;		/* those whose rows are read */
	int scans;			/* how often they are named */
	List *functions;	/* user-defined ones */
	List *types;		/* likewise, with those inside them */
	List *inlined;		/* those of the functions whose bodies stand in the query */
	bool takes_readers; /* some are IMMUTABLE, and are there as they read tables */
	bool parses_bodies; /* whose names may come to mean other objects */
	bool is_fleeting;	/* one of them was unreadable, which any DDL may change */
	bool
		reads_indirectly; /* through bodies or policies, so with no recorded dependency */
	bool reads_transaction_time;
	bool reads_statement_time;
	bool depends_on_settings;
	bool searches_text;
	Reliance reliance;
} QueryFacts;

extern QueryFacts query_facts(Query **query, bool may_inline, bool readers_too);

/* ---- The compiler proper ---- */

/* An operator, and the expression of the user's query that each column holds. */
typedef struct Step
{
	DeltaOp *op;
	List *provides;
} Step;

/* block.c */
extern DeltaOp *compile_query(Query *query, List *columns, int64 ranks);
extern Step compile_select_list(Query *query, List *exprs, int64 ranks);
extern Step compile_map(Step input, List *quals, List *exprs);
extern Step compile_lateral(Step input, Query *query, List *provides,
							bool keep_unmatched);
extern DeltaOp *project_columns(DeltaOp *op, List *attnos);
extern List *bind_clauses(List *clauses, List *target_list, List **exprs);
extern Node *add_argument(List **exprs, Node *expr, Node *filter);

/* from.c */
extern Step compile_from(Query *query, List *items, List *quals, List *needs);

/* item.c */
extern Step compile_item(Query *query, Node *node, List *needs, int64 ranks);
extern Step join_steps(JoinType type, Step left, Step right, List *quals, List *needs);
extern Step join_laterally(Query *query, Step input, Node *node, List *quals, List *needs,
						   bool keep);

/* elements.c: how many of a group's first rows decide what the query makes of a term */
extern int elements_wanted(Query *query, Node *term);

/* A subquery of FROM, with each ordered array cut to the elements that the level reads.
 */
extern Query *with_elements_read(Query *level, int rtindex);

/* group.c */
extern Step compile_grouping(Query *query, List *needs);

/* windows.c */
extern List *window_inputs(Query *query, List *needs, List *keys);
extern Step compile_windows(Query *query, Step input, List *needs, List *keys,
							int64 ranks);

/* sets.c */
extern bool limit_cuts_sets(Query *query);
extern DeltaOp *compile_limited_sets(Query *query, List *columns, const Query *limits);

/* verbatim.c */
extern const char *verbatim_construct(Query *query);
extern DeltaOp *compile_verbatim(Query *original, List *columns);

/* setops.c */
extern Step compile_set_operation(Query *query, List *needs);
extern DeltaOp *compile_recursion(Query *query, List *columns);
extern DeltaOp *compile_operand(Query *query, const SetOperationStmt *parent, Node *node,
								List *attnos);

/* linear.c: these columns of a recursive WITH query, or NULL if it is not of that kind */
extern DeltaOp *compile_linear_recursion(const CommonTableExpr *cte, List *columns);

/* subquery.c: these take bound expressions */
extern Node *prepare_expression(Subqueries *subqueries, Node *expr, bool is_qual);
extern void prepare_lateral(Subqueries *subqueries, Query *query);
extern DeltaOp *compile_literally(Query *query);

/* temporal.c */
extern List *find_recalls(DeltaOp *op);
extern List *find_query_recalls(Query *query);

/* holes.c: a number returned is the hole's place in the range table */
extern bool from_is_closed(Query *query, List *items);
extern int select_from_hole(Subqueries *subqueries, Query *query, DeltaOp *input);
extern int cut_out_from(Subqueries *subqueries, Query *query, List *items, List **quals);
extern void cut_out_entry(Subqueries *subqueries, Query *query, int rtindex, List *used);

/* moving.c */
extern Node *prepare_moving_comparison(Node *comparison, Subqueries *subqueries);

/* watch.c */
extern void watch_hole(Subqueries *subqueries, int hole, int depth, List *quals,
					   List *tests);
extern List *sublink_tests(const SubLink *sublink, Query *query, bool truth_only);
extern Node *replace_sublink(Node *node, Node *value);
extern void watch_comparison_with(Subqueries *subqueries, Query *query, Node *comparison);
extern bool is_comparison(Node *node);
extern bool is_plain_comparison(Node *node);
extern Node *moving_bound(Node *comparison);
extern void watch_bound(Subqueries *subqueries, WatchKind kind, OpExpr *comparison,
						Node *old_bound, Node *new_bound);
extern void watch_range(Subqueries *subqueries, WatchKind kind, Node *was, Node *is);
extern void watch_clock(Subqueries *subqueries, Node *expr);

#endif
