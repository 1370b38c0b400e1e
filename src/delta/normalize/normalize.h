/*
 * normalize.h
 *		From a user's Query to an equivalent one, in the forms that the compiler takes.
 *
 * A rewrite changes the query in place.  It keeps the user's optimization fences, and
 * evaluates nothing that can fail on a row that the query as written would spare.
 */
#ifndef PROTONBASE_NORMALIZE_H
#define PROTONBASE_NORMALIZE_H

#include "delta/query/query.h"

/* ---- normalize.c ---- */

extern const char *normalize_query(Query *query, bool refine);

/* ---- clauses.c ---- */

extern List *conjuncts(Node *qual);
extern void flatten_inner_join(JoinExpr *join, List **items, List **quals);
extern void flatten_joins(Node *node, List **items, List **quals);
extern void flatten_region(Node *node, List **items, List **quals);
extern Node **preserved_side(JoinExpr *join);
extern Node *padded_side(const JoinExpr *join);
extern List *terms_among(List *terms, const Bitmapset *relids, bool inside);
extern List *lateral_terms(Query *query, const Bitmapset *relids);
extern List *entry_columns(RangeTblEntry *rte, int varno, List **names);
extern RangeTblEntry *make_unused_entry(void);
extern Bitmapset *primary_key_of(const RangeTblEntry *rte);
extern List *query_columns(Query *query);
extern List *used_columns(Query *query);
extern List *with_join_parts(Query *query, List *columns);
extern bool is_grouped(const Query *query);
extern List *group_keys(Query *query);
extern bool calls_set_function(Node *node, List *keys);
extern bool expands_after_sort(Query *query);
extern int64 constant_limit(Node *clause);
extern bool only_appends(Node *node);
extern bool keeps_state(const Query *query);
extern Node *sublink_test(const SubLink *sublink, List *target_list);

/* ---- risk.c ---- */

typedef enum Risk
{
	RISK_NONE,
	RISK_OVERFLOW, /* it fails only if a result is out of range */
	RISK_ANY
} Risk;

extern Risk expr_risk(Node *expr);

/* ---- ranks.c ---- */

#define ALL_RANKS (-1)

extern int64 ranks_wanted(Query *subquery, List *quals);
extern int64 ranks_read(Query *level, int rtindex);
extern int64 ranks_for_both(int64 a, int64 b);

/* ---- sharing.c, repeats.c ---- */

typedef struct SharedQuery
{
	Query *query;
	List *columns;	 /* those that are read */
	bool is_ordered; /* see returns_ordered_rows() */
	bool is_stored;	 /* in a stage of its own; else it has only those that it needs */
	Query *shape;	 /* if it is not, what queries must look like to share it */
	int64 ranks;	 /* if it is not stored, the most that any reader wants */
	struct DeltaOp *compiled; /* for the compiler */
} SharedQuery;

extern Query *make_stub(SharedQuery *shared, Query *like);
extern Query *share_query(Query *query, List **shared);
extern void share_nested_tests(Query *query, List **shared);
extern SharedQuery *shared_query_of(const Query *query);
extern Query *share_state(Query *query, List **shared);
extern void share_repeats(Query *query, List **shared);

/* ---- cte.c, whole_rows.c, ordering.c: required; a string is an obstacle ---- */

extern const char *inline_ctes(Query *query, List **shared);
extern void expand_whole_rows(Query *query);
extern void expand_whole_row(Query *query, int rtindex);
extern RowExpr *whole_row(RangeTblEntry *rte, const Var *var);
extern const char *make_order_explicit(Query *query);
extern bool returns_ordered_rows(Query *query);

/* ---- floats.c: before all others, since it changes what the view's query means ---- */

extern bool calls_float_aggregate(Node *node, void *context);
extern Query *make_floats_exact(Query *query);
extern bool is_float_statistic(const Node *node);

/* ---- barriers.c: before all else ---- */

extern bool is_current_user(Node *node);
extern Query *with_explicit_barriers(const Query *query);

/* ---- The rest rewrite one level of a query, and not those within it ---- */

/* ---- clock_rows.c ---- */

extern void inline_clock_rows(Query *query);

/* ---- records.c ---- */

extern void avoid_stored_records(Query *query);

/* ---- partitions.c ---- */

extern void group_distinct_partitions(Query *level);
extern void count_for_distributions(Query *level);

/* ---- having.c ---- */

extern void filter_before_grouping(Query *query);

/* ---- outer_joins.c, filters.c ---- */

extern void reduce_padding(Query *level);
extern void find_anti_joins(Query *level);
extern void push_filters(Query *level);

/* ---- distinct_rows.c, aggregates.c, top_rows.c, laterals.c, membership.c ---- */

extern void decorrelate_distinct_rows(Query *level);
extern void decorrelate_aggregates(Query *level);
extern void decorrelate_top_rows(Query *level);
extern void lift_correlations(Query *level);
extern void join_laterals(Query *level);
extern void count_members(Query *level, List **shared);

#endif
