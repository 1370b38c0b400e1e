/*
 * percentile.c
 *		percentile_cont and percentile_disc, with constant fractions.
 *
 * A group's values are counted in order (values.c).  Its row holds their number N, and
 * for each fraction a *cursor*: a value, and the number B of values that sort before it.
 *
 *		N(new) = N(old) + |X+| - |X-|
 *		B(new) = B(old) + |X+ before the value| - |X- before the value|
 *
 * The cursor then walks to the rank that the fraction asks for, which is no further than
 * the change was large.  Ranks and interpolation are PostgreSQL's, to the last bit.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "delta/operators/aggregate.h"

/* One call of an aggregate. */
typedef struct Call
{
	bool is_continuous;
	ArrayType *shape; /* of the result, if that is an array */
	int count;
	Datum *fractions;
	bool *nulls;
} Call;

/* The columns are the calls' results, N, and each cursor's value and B. */
typedef struct Percentiles
{
	Method method;
	List *calls;
	int ncursors;
	double *fractions; /* one for each cursor, rising */
} Percentiles;

typedef struct Cursor
{
	NullableDatum value; /* NULL is before all values */
	int64 before;
} Cursor;

/* The work on one group. */
typedef struct Pass
{
	Percentiles *percentiles;
	const Order *order;
	Form_pg_attribute column; /* of the values */
	Target *values;
	Walk *walk;
	TupleTableSlot *bound; /* the group's key and some value, like a row of the values */
	TupleTableSlot *patch;
	Bag *patches;
	MemoryContext context; /* reset after each group */
	int64 total;
	Cursor *cursors;
} Pass;

/* Returns false if it is another aggregate, or its fractions are not all constant. */
static bool
describe_call(const Aggref *aggregate, Call *call)
{
	Const *given;

	switch (aggregate->aggfnoid)
	{
		case F_PERCENTILE_CONT_FLOAT8_FLOAT8:
		case F_PERCENTILE_CONT_FLOAT8_INTERVAL:
		case F_PERCENTILE_CONT__FLOAT8_FLOAT8:
		case F_PERCENTILE_CONT__FLOAT8_INTERVAL:
			*call = (Call){.is_continuous = true};
			break;
		case F_PERCENTILE_DISC_FLOAT8_ANYELEMENT:
		case F_PERCENTILE_DISC__FLOAT8_ANYELEMENT:
			*call = (Call){.is_continuous = false};
			break;
		default:
			return false;
	}
	given = (Const *) eval_const_expressions(NULL, linitial(aggregate->aggdirectargs));
	if (!IsA(given, Const) || given->constisnull)
		return false;
	if (given->constlen > 0)
	{
		call->count = 1;
		call->fractions = &given->constvalue;
		call->nulls = &given->constisnull;
		return true;
	}
	call->shape = DatumGetArrayTypeP(given->constvalue);
	deconstruct_array(call->shape, FLOAT8OID, sizeof(float8), FLOAT8PASSBYVAL,
					  TYPALIGN_DOUBLE, &call->fractions, &call->nulls, &call->count);
	return true;
}

/* A fraction out of range is left to the aggregate, which raises the error. */
int
percentile_fractions(const Aggref *aggregate)
{
	Call call;

	if (!describe_call(aggregate, &call))
		return 0;
	for (int i = 0; i < call.count; i++)
		if (!call.nulls[i] && !(DatumGetFloat8(call.fractions[i]) >= 0 &&
								DatumGetFloat8(call.fractions[i]) <= 1))
			return 0;
	return call.count;
}

/* ---- Moving a cursor ---- */

static TupleTableSlot *
bound_at(Pass *pass, Datum value)
{
	pass->bound->tts_values[pass->column->attnum - 1] = value;
	pass->bound->tts_isnull[pass->column->attnum - 1] = false;
	return pass->bound;
}

static int
compare_with(Pass *pass, TupleTableSlot *row, const Cursor *cursor)
{
	return cursor->value.isnull ?
			   1 :
			   order_compare(pass->order, 1, row, bound_at(pass, cursor->value.value));
}

/* The cursor owns its value, in the pass's context. */
static void
set_cursor(Pass *pass, Cursor *cursor, NullableDatum value, int64 before)
{
	NullableDatum old = cursor->value;

	if (!value.isnull)
		value.value =
			datumCopy(value.value, pass->column->attbyval, pass->column->attlen);
	*cursor = (Cursor){value, before};
	if (!old.isnull && !pass->column->attbyval)
		pfree(DatumGetPointer(old.value));
}

/* Go back to a value that has no more than "rank" others before it. */
static void
retreat(Pass *pass, Cursor *cursor, int64 rank)
{
	TupleTableSlot *row;

	walk_seek(pass->walk, bound_at(pass, cursor->value.value), 1, WALK_BEFORE);
	while ((row = walk_next(pass->walk)) != NULL &&
		   (cursor->before > rank || compare_with(pass, row, cursor) == 0))
		set_cursor(pass, cursor, row_value(row, pass->column->attnum),
				   cursor->before - values_count(row));
	if (cursor->before > rank)
		report_missing_row(NULL);
}

/* Move the cursor to the value of this rank, from zero, and return a copy of it. */
static Datum
value_at(Pass *pass, Cursor *cursor, int64 rank)
{
	int64 passed;

	if (cursor->before > rank)
		retreat(pass, cursor, rank);
	if (cursor->value.isnull)
		walk_seek(pass->walk, pass->bound, 0, WALK_FROM);
	else
		walk_seek(pass->walk, bound_at(pass, cursor->value.value), 1, WALK_FROM);
	for (passed = cursor->before; passed <= rank;)
	{
		TupleTableSlot *row = walk_next(pass->walk);

		if (row == NULL)
			report_missing_row(NULL);
		set_cursor(pass, cursor, row_value(row, pass->column->attnum),
				   compare_with(pass, row, cursor) == 0 ? cursor->before : passed);
		passed += values_count(row);
	}
	return datumCopy(cursor->value.value, pass->column->attbyval, pass->column->attlen);
}

/* ---- Results ---- */

static Datum
interpolate(Oid type, Datum low, Datum high, double share)
{
	Datum span;

	if (type != INTERVALOID)
		return Float8GetDatum(DatumGetFloat8(low) +
							  (share * (DatumGetFloat8(high) - DatumGetFloat8(low))));
	span = DirectFunctionCall2(interval_mi, high, low);
	return DirectFunctionCall2(
		interval_pl, DirectFunctionCall2(interval_mul, span, Float8GetDatum(share)), low);
}

static Datum
percentile(Pass *pass, double fraction, bool is_continuous)
{
	Cursor *cursor = pass->cursors;
	double place = fraction * (double) (pass->total - 1);
	Datum low;

	while (pass->percentiles->fractions[cursor - pass->cursors] != fraction)
		cursor++;
	if (!is_continuous)
		return value_at(pass, cursor,
						Max((int64) ceil(fraction * (double) pass->total), 1) - 1);
	low = value_at(pass, cursor, (int64) floor(place));
	if (floor(place) == ceil(place))
		return low;
	return interpolate(getBaseType(pass->column->atttypid), low,
					   value_at(pass, cursor, (int64) ceil(place)),
					   (fraction * (double) (pass->total - 1)) - floor(place));
}

static Datum
call_result(Pass *pass, const Call *call, Oid type)
{
	Datum *results = palloc0(call->count * sizeof(Datum));

	for (int i = 0; i < call->count; i++)
		if (!call->nulls[i])
			results[i] =
				percentile(pass, DatumGetFloat8(call->fractions[i]), call->is_continuous);
	if (call->shape == NULL)
		return results[0];
	return PointerGetDatum(construct_md_array(
		results, call->nulls, ARR_NDIM(call->shape), ARR_DIMS(call->shape),
		ARR_LBOUND(call->shape), get_element_type(type), pass->column->attlen,
		pass->column->attbyval, pass->column->attalign));
}

/* A cursor with no value starts from the one before it, so all take one walk together. */
static void
place_cursors(Pass *pass)
{
	for (int i = 0; i < pass->percentiles->ncursors; i++)
	{
		Cursor *cursor = &pass->cursors[i];

		if (pass->total == 0)
			*cursor = (Cursor){{.isnull = true}, 0};
		else if (cursor->value.isnull)
		{
			if (i > 0)
				set_cursor(pass, cursor, cursor[-1].value, cursor[-1].before);
			percentile(pass, pass->percentiles->fractions[i], false);
		}
	}
}

static void
put(TupleTableSlot *row, int *column, Datum value, bool isnull)
{
	row->tts_values[*column] = value;
	row->tts_isnull[(*column)++] = isnull;
}

/* Take a group's key and cursors from its row in the owner's table. */
static void
begin_group(Pass *pass, TupleTableSlot *group)
{
	const List *attnos = pass->percentiles->method.attnos;
	int column = list_length(pass->percentiles->calls);
	NullableDatum total = row_value(group, list_nth_int(attnos, column++));

	ExecStoreAllNullTuple(pass->bound);
	for (int i = 0; i < pass->order->key->ncolumns; i++)
		pass->bound->tts_values[i] =
			slot_getattr(group, i + 1, &pass->bound->tts_isnull[i]);
	ExecMaterializeSlot(pass->bound);
	pass->total = total.isnull ? 0 : DatumGetInt64(total.value);
	for (int i = 0; i < pass->percentiles->ncursors; i++, column += 2)
	{
		pass->cursors[i] = (Cursor){{.isnull = true}, 0};
		if (pass->total > 0)
			set_cursor(
				pass, &pass->cursors[i], row_value(group, list_nth_int(attnos, column)),
				DatumGetInt64(row_value(group, list_nth_int(attnos, column + 1)).value));
	}
}

/* Move the cursors, and add the group's patch. */
static void
end_group(Pass *pass)
{
	TupleTableSlot *patch = ExecClearTuple(pass->patch);
	int column = 0;
	ListCell *cell;

	place_cursors(pass);
	while (column < pass->order->key->ncolumns)
		put(patch, &column, pass->bound->tts_values[column],
			pass->bound->tts_isnull[column]);
	foreach(cell, pass->percentiles->calls)
	{
		Oid type = TupleDescAttr(patch->tts_tupleDescriptor, column)->atttypid;

		put(patch, &column, pass->total > 0 ? call_result(pass, lfirst(cell), type) : 0,
			pass->total == 0);
	}
	put(patch, &column, Int64GetDatum(pass->total), false);
	for (int i = 0; i < pass->percentiles->ncursors; i++)
	{
		put(patch, &column, pass->cursors[i].value.value, pass->cursors[i].value.isnull);
		put(patch, &column, Int64GetDatum(pass->cursors[i].before), false);
	}
	bag_add(pass->patches, ExecStoreVirtualTuple(patch));
}

static void
note_change(Pass *pass, TupleTableSlot *change)
{
	pass->total += values_count(change);
	for (int i = 0; i < pass->percentiles->ncursors; i++)
		if (compare_with(pass, change, &pass->cursors[i]) < 0)
			pass->cursors[i].before += values_count(change);
}

static Pass
pass_begin(Evaluation *eval, Method *method)
{
	Stage *values = method->values;
	Pass pass = {(Percentiles *) method, values->order,
				 TupleDescAttr(values->desc, values->key->ncolumns),
				 stage_open_to_read(eval, values)};

	pass.walk = walk_open(pass.values, values->order);
	pass.bound = MakeSingleTupleTableSlot(values->desc, &TTSOpsVirtual);
	pass.patches = method_patches(eval, method);
	pass.patch = MakeSingleTupleTableSlot(pass.patches->desc, &TTSOpsVirtual);
	pass.context = AllocSetContextCreate(CurrentMemoryContext, "protonbase percentiles",
										 ALLOCSET_SMALL_SIZES);
	pass.cursors = palloc(pass.percentiles->ncursors * sizeof(Cursor));
	return pass;
}

static Bag *
pass_end(Pass *pass)
{
	target_close(pass->values);
	ExecDropSingleTupleTableSlot(pass->bound);
	ExecDropSingleTupleTableSlot(pass->patch);
	MemoryContextDelete(pass->context);
	return pass->patches;
}

static Bag *
percentile_load(Evaluation *eval, Method *method, Bag *groups)
{
	Pass pass = pass_begin(eval, method);
	TupleTableSlot *row;

	foreach_row(scan, groups)
	{
		MemoryContext caller = MemoryContextSwitchTo(pass.context);

		begin_group(&pass, scan.row);
		walk_seek(pass.walk, pass.bound, 0, WALK_FROM);
		while ((row = walk_next(pass.walk)) != NULL)
			pass.total += values_count(row);
		end_group(&pass);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(pass.context);
	}
	return pass_end(&pass);
}

/* A new group with no values is right as it is: all NULL. */
static void
percentile_maintain(Evaluation *eval, Method *method, Target *state, Bag *born)
{
	Bag *changes = values_changes(eval, method->values);
	const Key *key = method->values->key;
	BagScan scan;
	Pass pass;

	if (changes->count == 0)
		return;
	pass = pass_begin(eval, method);
	scan = bag_scan(changes);
	for (bool more = bag_next(&scan); more;)
	{
		TupleTableSlot *group;
		MemoryContext caller;

		target_seek(state, key, scan.row);
		if ((group = target_next(state)) == NULL)
		{
			more = bag_next(&scan);
			continue;
		}
		caller = MemoryContextSwitchTo(pass.context);
		begin_group(&pass, group);
		MemoryContextSwitchTo(caller);
		for (; more && key_match(key, scan.row, key, pass.bound); more = bag_next(&scan))
			note_change(&pass, scan.row);
		MemoryContextSwitchTo(pass.context);
		end_group(&pass);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(pass.context);
	}
	target_patch(state, pass_end(&pass), method->attnos);
}

static void
add_cursor(Percentiles *percentiles, double fraction)
{
	int position = 0;

	while (position < percentiles->ncursors &&
		   percentiles->fractions[position] < fraction)
		position++;
	if (position < percentiles->ncursors && percentiles->fractions[position] == fraction)
		return;
	memmove(percentiles->fractions + position + 1, percentiles->fractions + position,
			(percentiles->ncursors++ - position) * sizeof(double));
	percentiles->fractions[position] = fraction;
}

Method *
percentile_create(Stage *values, List *aggregates)
{
	Percentiles *percentiles = palloc0(sizeof(Percentiles));
	Method *method = &percentiles->method;
	Var *value = desc_var(values->desc, FIRST, values->key->ncolumns + 1);
	int most = 0;
	ListCell *cell;

	foreach(cell, aggregates)
		most += percentile_fractions(lfirst(cell));
	percentiles->fractions = palloc(most * sizeof(double));
	foreach(cell, aggregates)
	{
		Call *call = palloc(sizeof(Call));

		describe_call(lfirst(cell), call);
		percentiles->calls = lappend(percentiles->calls, call);
		for (int i = 0; i < call->count; i++)
			if (!call->nulls[i])
				add_cursor(percentiles, DatumGetFloat8(call->fractions[i]));
	}

	*method = (Method){.load = percentile_load,
					   .maintain = percentile_maintain,
					   .columns = lappend(list_copy(aggregates), make_int8(0)),
					   .values = values,
					   .doing = "moves percentiles by the change"};
	for (int i = 0; i < percentiles->ncursors; i++)
		method->columns = lappend(lappend(method->columns, value), make_int8(0));
	return method;
}
