/*
 * join.c
 *		Inner, left and full joins.
 *
 * With T the kept rows of L that the delta of R touches, and U the reverse:
 *
 *		inner+ = L+ join R(new)  +  T join R+
 *		left+  = L+ left join R(new)  +  T join R+  +  T anti R(new)
 *		full+  = left+  +  (R+ + U) anti L(new)
 *
 * and the same with - and old.  "anti" keeps rows without a match, and pads them.
 * No term pairs a row that only the old state has with one that only the new has,
 * so a condition is never tried on a pair that did not exist.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"

#include "delta/operators/operator.h"

typedef struct JoinOperator
{
	DeltaOp op;
	JoinType type; /* JOIN_ANTI only while deriving */
} JoinOperator;

#define type_of(op) (((const JoinOperator *) (op))->type)

static List *
safe_conditions(const DeltaOp *op)
{
	return ((Watch *) linitial(op->watches))->conditions;
}

/* A copy of another type, over other inputs, to be emitted but not derived. */
static DeltaOp *
join_with(DeltaOp *op, JoinType type, DeltaOp *left, DeltaOp *right)
{
	DeltaOp *copy = operator_with_input(operator_with_input(op, 0, left), 1, right);

	((JoinOperator *) copy)->type = type;
	copy->narrow =
		type != JOIN_FULL && (left->narrow || (type == JOIN_INNER && right->narrow));
	return copy;
}

/* The same columns and type, with the inputs changing sides. */
DeltaOp *
join_mirror(DeltaOp *op)
{
	DeltaOp *left = operator_input(op, 0);
	DeltaOp *right = operator_input(op, 1);
	DeltaOp *mirror = join_with(op, type_of(op), right, left);
	List *exprs = (List *) expr_substitute(
		(Node *) list_make3(op->quals, op->columns, safe_conditions(op)),
		desc_vars(left->desc, SECOND), desc_vars(right->desc, FIRST));

	mirror->quals = linitial(exprs);
	mirror->columns = lsecond(exprs);
	mirror->watches = list_make1(watch_create(WATCH_ROWS, 1, lthird(exprs)));
	return mirror;
}

/* The padded side needs plain Vars for its columns; anything else gets a subquery. */
static Rows
emit_padded(DeltaOp *op, Select *select, Version version)
{
	if (op->inputs == NIL)
		return operator_emit(op, select, version);
	return select_subquery(select, operator_query(op, select, version), false);
}

static Rows
emit_anti(DeltaOp *op, Select *select, Version version)
{
	Rows rows = operator_emit(operator_input(op, 0), select, version);
	Select *inner = select_begin(select);
	Rows right = operator_emit(operator_input(op, 1), inner, version);
	Node *match = select_exists(inner, right, rows.columns, op->quals);
	List *nulls = NIL;
	ListCell *cell;

	foreach(cell, right.columns)
		nulls = lappend(nulls, make_null_like(lfirst(cell)));
	rows.columns = (List *) expr_substitute((Node *) op->columns, rows.columns, nulls);
	return select_filter(rows, list_make1(make_notclause((Expr *) match)));
}

/*
 * If few rows on the left meet something on the right that the planner cannot look
 * into, find those rows now, and restrict the right by them ourselves.
 */
static DeltaOp *
narrow_right(Evaluation *eval, DeltaOp *op, Version version)
{
	DeltaOp *left = operator_input(op, 0);
	Probe probe = {bag_create(eval->bags, left->desc), safe_conditions(join_mirror(op))};

	operator_collect(eval, left, version, probe.rows);
	return join_with(op, type_of(op), constant_create(probe.rows),
					 operator_restrict(operator_input(op, 1), &probe));
}

static bool
should_narrow(const DeltaOp *few, const DeltaOp *many)
{
	return few->narrow && many->opaque && !many->narrow;
}

static Rows
join_emit(DeltaOp *op, Select *select, Version version)
{
	JoinType type = type_of(op);
	Rows left;
	Rows right;
	Rows rows;

	if (type != JOIN_FULL && select->tap == NULL)
	{
		if (should_narrow(operator_input(op, 0), operator_input(op, 1)))
			op = narrow_right(select->eval, op, version);
		else if (type == JOIN_INNER &&
				 should_narrow(operator_input(op, 1), operator_input(op, 0)))
			op = narrow_right(select->eval, join_mirror(op), version);
	}
	if (type == JOIN_ANTI)
		return emit_anti(op, select, version);

	left = type == JOIN_FULL ? emit_padded(operator_input(op, 0), select, version) :
							   operator_emit(operator_input(op, 0), select, version);
	right = type != JOIN_INNER ? emit_padded(operator_input(op, 1), select, version) :
								 operator_emit(operator_input(op, 1), select, version);
	rows = select_join(select, type, left, right, op->quals);
	rows.columns =
		(List *) expr_substitute((Node *) op->columns, rows.columns,
								 list_copy_tail(rows.columns, list_length(left.columns)));
	return rows;
}

/* Add "rows <type> join right" to a bag. */
static void
add_term(Evaluation *eval, DeltaOp *op, Bag *rows, JoinType type, DeltaOp *right,
		 Version version, Bag *result)
{
	if (rows->count > 0)
		operator_collect(eval, join_with(op, type, constant_create(rows), right), version,
						 result);
}

static Bag *
side_of(const Delta *delta, Version version)
{
	return version == VERSION_NEW ? delta->inserted : delta->deleted;
}

static void
join_derive(Evaluation *eval, DeltaOp *op, Delta *delta)
{
	JoinType type = type_of(op);
	DeltaOp *left = operator_input(op, 0);
	DeltaOp *right = operator_input(op, 1);
	DeltaOp *mirror = type == JOIN_FULL ? join_mirror(op) : NULL;
	Bag *touched_left = operator_touched(eval, op);
	Bag *touched_right = mirror ? operator_touched(eval, mirror) : NULL;

	for (Version version = VERSION_NEW; version <= VERSION_OLD; version++)
	{
		Bag *left_change = side_of(operator_delta(eval, left), version);
		Bag *right_change = side_of(operator_delta(eval, right), version);
		Bag *result = side_of(delta, version);

		add_term(eval, op, left_change, type == JOIN_INNER ? type : JOIN_LEFT, right,
				 version, result);
		if (right_change->count > 0)
			add_term(eval, op, touched_left, JOIN_INNER, constant_create(right_change),
					 version, result);
		if (type != JOIN_INNER)
			add_term(eval, op, touched_left, JOIN_ANTI, right, version, result);
		if (mirror != NULL)
			add_term(eval, mirror, bag_union(right_change, touched_right), JOIN_ANTI,
					 left, version, result);
	}
}

static bool
join_is_linear(const DeltaOp *op, int input)
{
	return type_of(op) == JOIN_INNER || (type_of(op) == JOIN_LEFT && input == 0);
}

/* The probe's conditions that read only the left input, bound to that input. */
static Probe
probe_of_left(DeltaOp *op, const Probe *probe)
{
	List *others = probe->rows ? desc_vars(probe->rows->desc, SECOND) : NIL;
	Probe result = {probe->rows, NIL, probe->is_scalar};
	ListCell *cell;

	foreach(cell, probe->conditions)
	{
		Bitmapset *read = expr_columns(lfirst(cell), FIRST);
		bool left_only = !bms_is_empty(read);

		for (int i = -1; (i = bms_next_member(read, i)) >= 0;)
			left_only &= list_nth_node(Var, op->columns, i - 1)->varno == FIRST;
		if (left_only)
			result.conditions = lappend(
				result.conditions, expr_substitute(lfirst(cell), op->columns, others));
	}
	return result;
}

/* Restrict one input by what the probe says of it, and the result by all of it. */
static DeltaOp *
join_push(DeltaOp *op, const Probe *probe)
{
	for (int side = 0; side < 2; side++)
	{
		DeltaOp *join = side == 0 ? op : join_mirror(op);
		Probe part = probe_of_left(join, probe);
		bool padded = type_of(op) == JOIN_FULL || (type_of(op) == JOIN_LEFT && side == 1);
		bool other_padded =
			type_of(op) == JOIN_FULL || (type_of(op) == JOIN_LEFT && side == 0);

		/* A side can be padded only if the probe rejects padding. */
		if (part.conditions == NIL ||
			(padded &&
			 !bms_is_member(FIRST, find_nonnullable_rels((Node *) part.conditions))))
			continue;
		join = join_with(join, other_padded ? JOIN_LEFT : JOIN_INNER,
						 operator_restrict(operator_input(join, 0), &part),
						 operator_input(join, 1));
		join->opaque = false;
		return operator_restrict(join, probe);
	}
	return NULL;
}

/* If the condition equates a column of the right input to the left, that column. */
static AttrNumber
equated_column(Node *condition)
{
	OpExpr *equality = (OpExpr *) condition;

	if (!is_opclause(condition) || list_length(equality->args) != 2)
		return InvalidAttrNumber;
	for (int side = 0; side < 2; side++)
	{
		Var *column = expr_as_column(list_nth(equality->args, side));
		Oid usual;

		if (column == NULL || column->varno != SECOND ||
			bms_is_member(SECOND, expr_varnos(list_nth(equality->args, 1 - side))))
			continue;
		usual = lookup_type_cache(column->vartype, TYPECACHE_EQ_OPR)->eq_opr;
		if (OidIsValid(usual) && get_mergejoin_opfamilies(equality->opno) != NIL &&
			equality_ops_are_compatible(equality->opno, usual) &&
			equality->inputcollid == column->varcollid)
			return column->varattno;
	}
	return InvalidAttrNumber;
}

/* The column of the other input, of the same type, that is equated to this; or 0. */
AttrNumber
join_partner(const DeltaOp *op, const Var *column)
{
	ListCell *cell;

	foreach(cell, op->quals)
	{
		List *sides = is_opclause(lfirst(cell)) ? lfirst_node(OpExpr, cell)->args : NIL;

		for (int side = 0; list_length(sides) == 2 && side < 2; side++)
		{
			Var *own = expr_as_column(list_nth(sides, side));
			Var *other = expr_as_column(list_nth(sides, 1 - side));

			if (own != NULL && other != NULL && own->varno == column->varno &&
				own->varattno == column->varattno && other->varno != own->varno &&
				other->vartype == own->vartype && other->varcollid == own->varcollid &&
				equated_column(lfirst(cell)) != InvalidAttrNumber)
				return other->varattno;
		}
	}
	return InvalidAttrNumber;
}

/* Is one of these keys of the right input equated to the left?  Sets *key if so. */
static bool
is_lookup(const DeltaOp *op, List *keys, Bitmapset **key)
{
	Bitmapset *equated = NULL;
	ListCell *cell;

	foreach(cell, op->quals)
		equated = bms_add_member(equated, equated_column(lfirst(cell)));
	foreach(cell, keys)
	{
		*key = lfirst(cell);
		if (bms_is_subset(*key, equated))
			return true;
	}
	return false;
}

/* Does each left row match at most one on the right?  Then *key is why. */
bool
join_is_lookup(DeltaOp *op, Bitmapset **key)
{
	return is_lookup(op, operator_keys(operator_input(op, 1), false), key);
}

static List *
join_keys(DeltaOp *op, bool strict)
{
	List *left;
	List *right;
	List *left_kept;
	List *right_kept;
	List *keys = NIL;
	Bitmapset *unused;
	ListCell *cell;

	if (type_of(op) == JOIN_FULL)
		return NIL;
	left = operator_keys(operator_input(op, 0), strict);
	right = operator_keys(operator_input(op, 1), strict);
	left_kept = keys_through(left, op->columns, FIRST);
	right_kept = keys_through(right, op->columns, SECOND);

	if (is_lookup(op, strict ? operator_keys(operator_input(op, 1), false) : right,
				  &unused))
		return type_of(op) == JOIN_INNER && is_lookup(join_mirror(op), left, &unused) ?
				   list_concat(left_kept, right_kept) :
				   left_kept;
	if (type_of(op) == JOIN_INNER && is_lookup(join_mirror(op), left, &unused))
		return right_kept;
	foreach(cell, right_kept ? left_kept : NIL)
		keys = lappend(keys, bms_union(lfirst(cell), linitial(right_kept)));
	return keys;
}

/* Does a condition that is safe to probe with read both sides? */
bool
join_relates_sides(const DeltaOp *op)
{
	ListCell *cell;

	foreach(cell, safe_conditions(op))
		if (bms_num_members(expr_varnos(lfirst(cell))) == 2)
			return true;
	return false;
}

static char *
join_describe(const DeltaOp *op)
{
	return psprintf("%s join: %s; no state",
					type_of(op) == JOIN_INNER ? "Inner" :
					type_of(op) == JOIN_LEFT  ? "Left" :
												"Full",
					join_relates_sides(op) ?
						"looks up the partners of changed rows" :
						"compares changed rows with the whole other side");
}

static const OperatorKind join_kind = {.size = sizeof(JoinOperator),
									   .emit = join_emit,
									   .derive = join_derive,
									   .is_linear = join_is_linear,
									   .push = join_push,
									   .keys = join_keys,
									   .describe = join_describe};

/* "columns" are plain Vars.  "quals" hold no subquery, and do not read the clock. */
DeltaOp *
join_create(JoinType type, DeltaOp *left, DeltaOp *right, List *quals, List *columns)
{
	JoinOperator *join = operator_allocate(&join_kind, list_make2(left, right), columns);
	List *safe = NIL;
	ListCell *cell;

	foreach(cell, quals)
		if (expr_is_safe(lfirst(cell)))
			safe = lappend(safe, lfirst(cell));
	join->type = type;
	join->op.quals = quals;
	join->op.watches = list_make1(watch_create(WATCH_ROWS, 1, safe));
	return &join->op;
}

bool
operator_is_join(const DeltaOp *op, JoinType type)
{
	return op->kind == &join_kind && type_of(op) == type;
}
