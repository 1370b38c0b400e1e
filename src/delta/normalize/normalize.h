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

extern const char *normalize_query(Query *query, bool *optional);

/* ---- clauses.c ---- */

extern List *conjuncts(Node *qual);
extern void flatten_inner_join(JoinExpr *join, List **items, List **quals);
extern void flatten_joins(Node *node, List **items, List **quals);
extern List *terms_among(List *terms, const Bitmapset *relids, bool inside);
extern List *lateral_terms(Query *query, const Bitmapset *relids);
extern List *entry_columns(RangeTblEntry *rte, int varno, List **names);
extern RangeTblEntry *make_unused_entry(void);
extern List *used_columns(Query *query);
extern List *with_join_parts(Query *query, List *columns);
extern bool is_grouped(const Query *query);
extern List *group_keys(Query *query);
extern bool calls_set_function(Node *node, List *keys);
extern bool expands_after_sort(Query *query);

/* ---- sharing.c ---- */

typedef struct SharedQuery
{
	Query *query;
	bool is_ordered;	 /* see returns_ordered_rows() */
	struct Stage *stage; /* once it has been compiled */
} SharedQuery;

extern Query *share_query(Query *query, List **shared);
extern void share_nested_tests(Query *query, List **shared);
extern SharedQuery *shared_query_of(const Query *query);

/* ---- cte.c, whole_rows.c, ordering.c: required; a string is an obstacle ---- */

extern const char *inline_ctes(Query *query, List **shared);
extern void expand_whole_rows(Query *query);
extern RowExpr *whole_row(RangeTblEntry *rte, const Var *var);
extern const char *make_order_explicit(Query *query);
extern bool returns_ordered_rows(Query *query);

/* ---- floats.c: before all others, since it changes what the view's query means ---- */

extern bool calls_float_aggregate(Node *node, void *context);
extern Query *make_floats_exact(Query *query);

/* ---- barriers.c: before all else ---- */

extern bool is_current_user(Node *node);
extern Query *with_explicit_barriers(const Query *query);

/* ---- clock_rows.c ---- */

extern bool inline_clock_rows(Query *query);

/* ---- having.c ---- */

extern bool filter_before_grouping(Query *query);

#endif
