/*
 * dependent.c
 *		The rule for operators that evaluate something, E, for each row of an input X.
 *
 * E may read other tables, through subqueries, and the clock.  The operator's
 * watches find T, the kept rows of X for which E may have changed:
 *
 *		op+ = E(new)(X+ + T)
 *		op- = E(old)(X- + T)
 *
 * Each side reads one consistent state, so SQL's rules for NULLs, and errors, are
 * the server's own.  E(old) must give what it gave before; memo.c is for the rest.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "delta/operators/recall.h"

#define HOLE "hole"

typedef struct Filling
{
	DeltaOp *op;
	const Select *select;
	Version version;
} Filling;

/*
 * Make the entry stand for "input", which has the same columns.  Keeps its names.
 *
 * The entry is copied and compared with its query, so it must carry the input's number
 * itself, and has no field for that.  We borrow enrtuples, which fill_hole() reads and
 * clears before any planner sees it.  Stored fingerprints cover this form.
 */
void
make_hole(RangeTblEntry *rte, Subqueries *subqueries, DeltaOp *input)
{
	Alias *names = rte->eref;

	subqueries->inputs = lappend(subqueries->inputs, input);
	memset(rte, 0, sizeof(RangeTblEntry));
	NodeSetTag(rte, T_RangeTblEntry);
	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte->enrname = HOLE;
	rte->enrtuples = list_length(subqueries->inputs);
	rte->eref = names;
}

/* "exprs" is everything that the operator evaluates.  "subqueries" may be NULL. */
void
dependent_init(DeltaOp *op, Node *exprs, const Subqueries *subqueries)
{
	op->readings = clock_readings(exprs);
	op->narrow = operator_input(op, 0)->narrow;
	if (subqueries != NULL)
	{
		op->inputs = list_concat(op->inputs, subqueries->inputs);
		op->watches = subqueries->watches;
	}
}

static void
fill_hole(RangeTblEntry *rte, const Filling *filling)
{
	DeltaOp *input = operator_input(filling->op, (int) rte->enrtuples);

	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = operator_query(input, filling->select, filling->version);
	rte->enrname = NULL;
	rte->enrtuples = 0;
}

static bool
fill_holes(Node *node, Filling *filling)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, fill_holes, filling,
								 QTW_EXAMINE_RTES_AFTER);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, fill_holes, filling);
	if (((RangeTblEntry *) node)->rtekind == RTE_NAMEDTUPLESTORE)
		fill_hole((RangeTblEntry *) node, filling);
	return false;
}

/* A copy of the operator's expressions over these columns, reading one version. */
Node *
dependent_instantiate(DeltaOp *op, Node *exprs, List *columns, const Select *select,
					  Version version)
{
	if (op->recalls != NIL)
		exprs = recall_substitute(exprs, select);
	if (op->readings != NIL && version == VERSION_OLD)
		exprs = expr_rewind_clock(exprs);
	if (list_length(op->inputs) > 1)
	{
		Select probed = *select;
		Filling filling = {op, &probed, version};

		/* A hole is looked into for one row at a time. */
		probed.reads_all = false;
		exprs = copyObject(exprs);
		fill_holes(exprs, &filling);
	}
	exprs = expr_substitute(exprs, columns, NIL);
	fence_materialized(exprs, NULL);
	return exprs;
}

static void
evaluate(Evaluation *eval, DeltaOp *op, Bag *rows, Version version, Bag *result)
{
	if (rows->count > 0)
		operator_collect(eval, operator_with_input(op, 0, constant_create(rows)), version,
						 result);
}

void
dependent_derive(Evaluation *eval, DeltaOp *op, Delta *delta)
{
	Delta *input = operator_delta(eval, operator_input(op, 0));
	Bag *touched = operator_touched(eval, op);

	evaluate(eval, op, bag_union(input->inserted, touched), VERSION_NEW, delta->inserted);
	evaluate(eval, op, bag_union(input->deleted, touched), VERSION_OLD, delta->deleted);
}

bool
dependent_is_linear(const DeltaOp *op, int input)
{
	return input == 0;
}

Reach
dependent_reach(const DeltaOp *op)
{
	ListCell *cell;

	foreach(cell, op->watches)
	{
		Watch *watch = lfirst(cell);

		if (watch->conditions == NIL && !operator_is_constant(operator_input(op, 0)))
			return watch->kind == WATCH_CLOCK ? REACH_ALL_BY_CLOCK :
												REACH_ALL_BY_SUBQUERY;
	}
	if (op->readings != NIL)
		return REACH_TIMED;
	return op->watches != NIL ? REACH_TOUCHED : REACH_CHANGED;
}

/* Has the clock moved in a way that has the operator evaluate all its rows again? */
bool
dependent_clock_touches_all(Evaluation *eval, const DeltaOp *op)
{
	ListCell *cell;

	foreach(cell, op->watches)
	{
		Watch *watch = lfirst(cell);

		if (watch->conditions == NIL && readings_moved(eval, watch->readings))
			return true;
	}
	return false;
}

/* Fingerprints have dependent_reach(), which does not count fallible conditions. */
static Reach
true_reach(const DeltaOp *op)
{
	Reach reach = dependent_reach(op);
	ListCell *cell;

	foreach(cell, reach == REACH_ALL_BY_SUBQUERY ? op->watches : NIL)
		if (watch_conditions(lfirst(cell)) == NIL)
			return ((Watch *) lfirst(cell))->kind == WATCH_CLOCK ? REACH_ALL_BY_CLOCK :
																   reach;
	return reach == REACH_ALL_BY_SUBQUERY ? REACH_TOUCHED : reach;
}

const char *
dependent_describe(const DeltaOp *op)
{
	switch (true_reach(op))
	{
		case REACH_CHANGED:
			return "evaluates changed rows";
		case REACH_TOUCHED:
			return "evaluates changed rows, and rows that a change in a subquery touches";
		case REACH_TIMED:
			return "evaluates changed rows, and rows that time carries across a boundary";
		case REACH_ALL_BY_SUBQUERY:
			return "RECOMPUTES WHOLE when a subquery's input changes, since no "
				   "condition says which rows that touches";
		case REACH_ALL_BY_CLOCK:
			return "RECOMPUTES WHOLE when what it reads of the clock has moved";
	}
	pg_unreachable();
}
