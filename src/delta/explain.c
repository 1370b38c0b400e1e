/*
 * explain.c
 *		Describing a plan, operator by operator.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "delta/advice.h"

typedef struct Explanation
{
	List *lines;
	List *shown; /* operators; one may feed several others */
} Explanation;

static void
explain_operator(Explanation *explanation, DeltaOp *op, int depth)
{
	TableScan *scan = operator_as_scan(op);
	List *below = op->inputs;
	bool again = list_member_ptr(explanation->shown, op);
	ListCell *cell;

	check_stack_depth();

	/* A plain projection is no news. */
	if (operator_is_map(op) && op->quals == NIL && op->watches == NIL)
	{
		explain_operator(explanation, operator_input(op, 0), depth);
		return;
	}
	explanation->lines = lappend(
		explanation->lines, psprintf("%*s%s%s%s", 2 * depth, "", depth > 0 ? "-> " : "",
									 op->kind->describe(op), again ? " (as above)" : ""));
	explanation->shown = lappend(explanation->shown, op);
	if (scan != NULL && scan->stage != NULL && !scan->is_self)
		below = scan->stage->sources;
	foreach(cell, again ? NIL : below)
		if (!operator_is_constant(lfirst(cell)))
			explain_operator(explanation, lfirst(cell), depth + 1);
}

static char *
explain_apply(const ViewPlan *plan, const Key *key)
{
	StringInfoData text;

	if (key->by_image)
		return "Apply: finds rows by a hash of all columns";
	initStringInfo(&text);
	appendStringInfoString(&text, "Apply: finds rows by (");
	for (int i = 0; i < key->ncolumns; i++)
		appendStringInfo(
			&text, "%s%s", i > 0 ? ", " : "",
			quote_identifier(NameStr(
				TupleDescAttr(plan->detail->desc, key->columns[i].attno - 1)->attname)));
	appendStringInfoString(&text,
						   "), and computes only the columns that a change affects");
	return text.data;
}

List *
plan_explain(ViewPlan *plan, const List *state_tables)
{
	Explanation explanation = {0};
	List *missing = plan_missing_indexes(plan, false);
	ListCell *cell;

	if (plan->obstacle != NULL)
		return list_make1(
			psprintf("Not incremental: every refresh RECOMPUTES WHOLE, because of %s",
					 plan->obstacle));
	explanation.lines = list_make1(explain_apply(plan, plan_key(plan, state_tables)));
	explain_operator(&explanation, plan->detail->root, 1);
	foreach(cell, plan_warnings(plan))
		explanation.lines =
			lappend(explanation.lines, psprintf("Warning: %s", (char *) lfirst(cell)));
	if (missing != NIL)
		explanation.lines =
			list_concat(lappend(explanation.lines, "Missing indexes:"), missing);
	return explanation.lines;
}
