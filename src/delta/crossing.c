/*
 * crossing.c
 *		Whether the passing of time alone has put a view out of date.
 *
 * An operator's watches say which rows have crossed a bound since the old clock.  Looking
 * for those writes nothing, so this also serves a standby.
 */
#include "postgres.h"

#include "delta/detail.h"

/* A recursion's own rows exist only while it runs. */
static bool
can_run_alone(DeltaOp *op)
{
	ListCell *cell;

	foreach(cell, operator_scans(op, NIL))
		if (((TableScan *) lfirst(cell))->is_self)
			return false;
	return true;
}

static bool
watch_may_find_rows(Evaluation *eval, DeltaOp *input, const Watch *watch)
{
	Probe probe = {.conditions = watch->conditions};
	Bag *found;

	if (watch->conditions == NIL || !can_run_alone(input))
		return true;
	found = bag_create(eval->bags, input->desc);
	operator_collect(eval, operator_restrict(input, &probe), VERSION_NEW, found);
	return found->count > 0;
}

/*
 * May a row have crossed a bound since the old clock?  The state tables must be attached.
 * A plan that looks up the past is not run.
 */
bool
evaluation_has_crossings(Evaluation *eval)
{
	ViewPlan *plan = eval->plan;
	ListCell *operator;
	ListCell *cell;

	if (!evaluation_clock_moved(eval))
		return false;
	foreach(operator, plan->detail->operators)
	{
		DeltaOp *op = lfirst(operator);

		foreach(cell, op->watches)
			if (((Watch *) lfirst(cell))->kind == WATCH_CLOCK &&
				(plan->reads_past ||
				 watch_may_find_rows(eval, operator_input(op, 0), lfirst(cell))))
				return true;
	}
	return false;
}
