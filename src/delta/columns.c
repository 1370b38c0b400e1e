/*
 * columns.c
 *		Which columns of its inputs a view reads from their logs.
 */
#include "postgres.h"

#include "delta/columns.h"
#include "delta/detail.h"

Bitmapset *
plan_input_columns(const ViewPlan *plan, Oid relid)
{
	Bitmapset *columns = NULL;
	ListCell *cell;
	ListCell *attno;

	foreach(cell, plan->detail->inputs)
	{
		Input *input = lfirst(cell);

		foreach(attno, input->relid == relid ? input->attnos : NIL)
			columns = bms_add_member(columns, lfirst_int(attno));
	}
	return columns;
}
