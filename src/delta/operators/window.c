/*
 * window.c
 *		Window functions that share a PARTITION BY.
 *
 * Each partition is a region: see region.c.
 */
#include "postgres.h"

#include "delta/operators/operator.h"

/* The result has the source's first "passed" columns, and then the functions. */
DeltaOp *
window_create(DeltaOp *source, int passed, List *windows, List *functions)
{
	Query *template = region_template(source, passed, functions);
	List *key = clause_columns(linitial_node(WindowClause, windows)->partitionClause);
	Stage *stage;

	template->hasWindowFuncs = true;
	template->windowClause = windows;
	stage = region_create(source, template, key);
	if (key != NIL)
		stage_label(stage, STAGE_PARTITIONED_WINDOW, "Window",
					"recomputes the touched partitions; keeps its result");
	else
		stage_label(stage, STAGE_WHOLE_WINDOW, "Window without PARTITION BY",
					"RECOMPUTES WHOLE when its input changes; keeps its result");
	stage->passed = passed;
	return scan_stage(stage);
}
