/*
 * restrict.c
 *		"What are your rows for these keys?", and which rows a change touches.
 *
 *		restrict(X, probe) = rows x of X for which some p in the probe's bag meets
 *							 the probe's conditions
 *
 * This is a semi-join, which the planner can drive from the bag through any nest of
 * joins.  It cannot take one into a UNION ALL, so there we move it down ourselves.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "delta/operators/operator.h"

typedef struct Restrict
{
	DeltaOp op;
	Probe probe;
} Restrict;

/* Unlike the columns of a join, the planner takes two of these for a narrow range. */
static List *
scalar_subqueries(Bag *row, const Select *outer)
{
	List *values = NIL;

	for (int i = 0; i < row->desc->natts; i++)
	{
		Select *select = select_begin(outer);
		Rows rows = select_bag(select, row);

		rows.columns = list_make1(list_nth(rows.columns, i));
		values = lappend(values, make_sublink(EXPR_SUBLINK, select_finish(select, rows)));
	}
	return values;
}

/* Is it an equality between the two sides, on which they can be hashed or sorted? */
static bool
is_equality(Node *condition)
{
	OpExpr *equality = (OpExpr *) condition;

	return is_opclause(condition) && list_length(equality->args) == 2 &&
		   bms_num_members(expr_varnos(condition)) == 2 &&
		   (op_hashjoinable(equality->opno, exprType(get_leftop(condition))) ||
			op_mergejoinable(equality->opno, exprType(get_leftop(condition))));
}

static Node *
exists_in(Bag *bag, List *conditions, const Select *outer, List *columns)
{
	Select *select = select_begin(outer);

	return select_exists(select, select_bag(select, bag), columns, conditions);
}

static Rows
restrict_emit(DeltaOp *op, Select *select, Version version)
{
	const Probe *probe = &((Restrict *) op)->probe;
	Rows rows = operator_emit(operator_input(op, 0), select, version);
	List *bounds = probe->is_scalar ? scalar_subqueries(probe->rows, select) : NIL;
	List *quals = NIL;
	List *joining = NIL;
	List *equalities = NIL;
	ListCell *cell;

	foreach(cell, probe->conditions)
	{
		if (probe->is_scalar || !bms_is_member(SECOND, expr_varnos(lfirst(cell))))
			quals = lappend(quals, expr_substitute(lfirst(cell), rows.columns, bounds));
		else
			joining = lappend(joining, lfirst(cell));
		if (!probe->is_scalar && is_equality(lfirst(cell)))
			equalities = lappend(equalities, lfirst(cell));
	}

	/* The planner starts a semi-join from the bag only if it has equalities alone. */
	if (equalities != NIL && list_length(equalities) < list_length(joining))
		quals = lappend(quals, exists_in(probe->rows, equalities, select, rows.columns));
	if (joining != NIL)
		quals = lappend(quals, exists_in(probe->rows, joining, select, rows.columns));
	return select_filter(rows, quals);
}

static const OperatorKind restrict_kind = {.size = sizeof(Restrict),
										   .emit = restrict_emit};

/* The result can be emitted, but not derived. */
DeltaOp *
operator_restrict(DeltaOp *op, const Probe *probe)
{
	Restrict *result;

	if (probe->conditions == NIL)
		return op;
	if (op->opaque && op->kind->push != NULL)
	{
		DeltaOp *pushed = op->kind->push(op, probe);

		if (pushed != NULL)
			return pushed;
	}
	result =
		operator_allocate(&restrict_kind, list_make1(op), desc_vars(op->desc, FIRST));
	result->op.narrow = true;
	result->probe = *probe;
	return &result->op;
}

Watch *
watch_create(WatchKind kind, int input, List *conditions)
{
	Watch *watch = palloc(sizeof(Watch));

	*watch = (Watch){kind, input, conditions};
	return watch;
}

/* One row: the value that a scalar subquery had, and the one that it has. */
static Bag *
old_and_new(Evaluation *eval, const Delta *delta)
{
	TupleDesc desc = desc_project(delta->inserted->desc, list_make2_int(1, 1));
	TupleTableSlot *row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	BagScan sides[2] = {bag_scan(delta->deleted), bag_scan(delta->inserted)};
	Bag *result = bag_create(eval->bags, desc);

	for (int i = 0; i < 2; i++)
	{
		row->tts_isnull[i] = true;
		if (bag_next(&sides[i]))
			row->tts_values[i] = slot_getattr(sides[i].row, 1, &row->tts_isnull[i]);
	}
	bag_add(result, ExecStoreVirtualTuple(row));
	return result;
}

/* With no equality among them, a column that a condition compares with the bag. */
static Var *
range_column(const List *conditions)
{
	Var *found = NULL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		OpExpr *test = lfirst(cell);

		if (is_equality((Node *) test))
			return NULL;
		if (!is_opclause(test) || !op_strict(test->opno) ||
			bms_num_members(expr_varnos((Node *) test)) < 2)
			continue;
		for (int side = 0; found == NULL && side < list_length(test->args); side++)
		{
			Var *column = expr_as_column(list_nth(test->args, side));

			if (column != NULL && column->varno == FIRST &&
				OidIsValid(lookup_type_cache(column->vartype, TYPECACHE_LT_OPR)->lt_opr))
				found = column;
		}
	}
	return found;
}

/*
 * A semi-join on a range would read all of the input, but a plain join can use an index.
 * So find the column's matching values by a join, and probe for those.
 */
static Probe *
probe_by_values(Evaluation *eval, DeltaOp *input, const Probe *probe, Var *column)
{
	DeltaOp *join = join_create(JOIN_INNER, input, constant_create(probe->rows),
								probe->conditions, list_make1(column));
	Probe *result = palloc0(sizeof(Probe));

	result->rows = bag_create(eval->bags, join->desc);
	operator_collect(eval, join, VERSION_NEW, result->rows);
	result->conditions = list_make1(
		make_equality((Node *) column, (Node *) desc_var(join->desc, SECOND, 1)));
	return result->rows->count > 0 ? result : NULL;
}

/* NULL if it can touch nothing. */
static Probe *
watch_probe(Evaluation *eval, DeltaOp *op, const Watch *watch)
{
	Probe *probe = palloc0(sizeof(Probe));
	Delta *delta;
	Var *column;

	probe->conditions = watch->conditions;
	if (watch->kind == WATCH_CLOCK)
		return readings_moved(eval, watch->readings) ? probe : NULL;

	delta = operator_delta(eval, operator_input(op, watch->input));
	if (delta_size(delta) == 0)
		return NULL;
	probe->is_scalar = watch->kind == WATCH_SCALAR;
	if (!probe->is_scalar)
		probe->rows = bag_union(delta->inserted, delta->deleted);
	else if (delta->inserted->count <= 1 && delta->deleted->count <= 1)
		probe->rows = old_and_new(eval, delta);
	else
		probe->conditions = NIL;

	column = probe->is_scalar ? NULL : range_column(probe->conditions);
	return column ? probe_by_values(eval, operator_input(op, 0), probe, column) : probe;
}

/* Probes that together find every row of the first input that is touched. */
List *
operator_probes(Evaluation *eval, DeltaOp *op)
{
	List *probes = NIL;
	ListCell *cell;

	foreach(cell, op->watches)
	{
		Probe *probe = watch_probe(eval, op, lfirst(cell));

		if (probe != NULL && probe->conditions == NIL)
			return list_make1(probe);
		if (probe != NULL)
			probes = lappend(probes, probe);
	}
	return probes;
}

/*
 * The kept rows of the first input that the operator's other changes touch.
 *
 * A probe finds all copies of a row or none, so bag arithmetic can both merge the
 * probes' results and take out the inserted copies.
 */
Bag *
operator_touched(Evaluation *eval, DeltaOp *op)
{
	DeltaOp *input = operator_input(op, 0);
	Bag *touched = bag_create(eval->bags, input->desc);
	ListCell *cell;

	foreach(cell, operator_probes(eval, op))
	{
		Bag *found = bag_create(eval->bags, input->desc);

		operator_collect(eval, operator_restrict(input, lfirst(cell)), VERSION_NEW,
						 found);
		touched = bag_union(touched, bag_minus(found, touched));
	}
	return bag_minus(touched, operator_delta(eval, input)->inserted);
}
