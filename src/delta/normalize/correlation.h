/*
 * correlation.h
 *		What the rewrites of correlated subqueries share.
 *
 * A subquery Q that reads the outer row only in conditions "inner = outer" has one answer
 * for each value of those *keys*.  A query that ignores the outer row can compute all the
 * answers, and is maintained like any other.  Q then becomes a *lookup* in it:
 *
 *		(SELECT ... FROM (the answers, by key) a WHERE a.key = outer)
 *
 * This is a left join to the answers.  Written as a subquery, it can stay wherever Q
 * stood, and still runs only for the rows for which Q did.
 */
#ifndef PROTONBASE_CORRELATION_H
#define PROTONBASE_CORRELATION_H

#include "delta/normalize/normalize.h"

/* Where a subquery stands. */
typedef struct Site
{
	Query *outer;
	SubLink *sublink; /* NULL in FROM */
	bool is_output;	  /* it runs after all of FROM and WHERE */
	bool is_certain;  /* no CASE, OR, LIMIT or grouping spares a row from it */
	bool truth_only;  /* under nothing but AND and OR of a filter */
	List **shared;
} Site;

/* May change the subquery in place.  Returns what takes the sublink's place, or NULL. */
typedef Node *(*SubqueryRewrite)(Query *subquery, const Site *site);

/* The conditions of a subquery's FROM and WHERE, sorted. */
typedef struct Correlation
{
	List *items;
	List *local;	  /* those that ignore the outer row */
	List *outer_only; /* those that ignore the subquery's own */
	List *equalities; /* the rest: OpExprs, with the outer row on the right */
	List *keys;		  /* their left sides, each once */
} Correlation;

/* ---- correlation.c ---- */

extern void rewrite_subqueries(Query *level, SubqueryRewrite rewrite, List **shared);
extern bool equality_fits_groups(const OpExpr *equality, Node *operand);
extern OpExpr *as_correlated_comparison(Node *condition);
extern bool split_correlation(Query *subquery, Correlation *correlation);
extern Query *uncorrelated_rows(const Query *subquery, const Correlation *correlation);
extern SortGroupClause *add_clause(Query *query, Node *expr, const SortGroupClause *like);
extern List *add_key_clauses(Query *query, List *keys);
extern Node *bind_to_answers(Node *expr, Query *answers);
extern Query *make_lookup(Query *answers, const Correlation *correlation);

/* ---- demand.c ---- */

extern bool limit_to_demand(Query *answers, const Correlation *correlation,
							const Site *site);

/* ---- quantifiers.c, extremes.c ---- */

extern bool cover_primary_key(List *exprs, const Query *query, int levels);
extern bool keeps_some_row(const Query *query);
extern Query *with_test_inside(Query *original, const Site *site);
extern Node *compare_with_extreme(Query *query, const Site *site);

#endif
