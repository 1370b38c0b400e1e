/*
 * extreme.c
 *		min and max.
 *
 * A group's row holds its extreme and, if the group is large, the values that come next:
 * a prefix P of its values in order.  With "last" the end of P(old):
 *
 *		P(new) = P(old) - X- + the values of X+ that are not beyond last
 *
 * So an append costs no more than the extreme alone, and an extreme that leaves finds its
 * successor waiting.  Only when P is used up is the source read: the first few entries of
 * an index if one has the order, and else the group.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/extension.h"
#include "compat.h"
#include "delta/operators/aggregate.h"

/* Smaller groups are read faster all in one query than through the index one by one. */
#define MIN_ROWS_TO_SEEK 256

/* The first of some values, in order. */
typedef struct Prefix
{
	Datum *values;
	int count;
	bool is_whole; /* there are no others */
} Prefix;

static Aggref *
call_foremost(const Aggref *call, bool highest, bool to_store)
{
	Node *value = (Node *) linitial_node(TargetEntry, call->args)->expr;
	Aggref *result = make_aggregate(catalog_function("foremost"), value, call->aggfilter);

	result->args = make_target_list(
		list_make3(value, makeBoolConst(highest, false), makeBoolConst(to_store, false)));
	result->aggargtypes = list_make3_oid(call->aggtype, BOOLOID, BOOLOID);
	result->aggtype = get_array_type(call->aggtype);
	result->aggcollid = call->aggcollid;
	result->inputcollid = call->inputcollid;
	return result;
}

Extreme *
extreme_create(Accumulator *best, AttrNumber attno)
{
	Extreme *extreme = palloc0(sizeof(Extreme));
	Aggref *call = best->partial;
	TypeCacheEntry *type =
		lookup_type_cache(call->aggtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	extreme->best = best;
	extreme->image = image_type(call->aggtype);
	extreme->alignment = type->typalign;
	fmgr_info(get_opcode(best->precedes), &extreme->precedes);
	if (attno != InvalidAttrNumber && list_length(call->args) == 1 &&
		linitial_oid(call->aggargtypes) == call->aggtype &&
		OidIsValid(get_array_type(call->aggtype)) && !type_is_array(call->aggtype) &&
		(best->precedes == type->lt_opr || best->precedes == type->gt_opr))
	{
		extreme->attno = attno;
		extreme->to_store = call_foremost(call, best->precedes == type->gt_opr, true);
		extreme->to_fold = call_foremost(call, best->precedes == type->gt_opr, false);
	}
	return extreme;
}

List *
extreme_orders(const List *extremes, int nkeys)
{
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, extremes)
	{
		const Extreme *extreme = lfirst(cell);
		Var *value =
			(Var *) linitial_node(TargetEntry, extreme->best->partial->args)->expr;

		if (extreme->attno != InvalidAttrNumber && IsA(value, Var) &&
			value->varattno > nkeys)
			clauses = lappend(clauses,
							  make_sort_clause(value->varattno, extreme->best->precedes));
	}
	return clauses;
}

static bool
precedes(Extreme *extreme, Datum a, Datum b)
{
	return DatumGetBool(
		FunctionCall2Coll(&extreme->precedes, extreme->best->partial->inputcollid, a, b));
}

/* What a stored row, or the partial result of a change, says of its values. */
static Prefix
prefix_in(const Extreme *extreme, TupleTableSlot *row, bool is_stored)
{
	Prefix prefix = {.is_whole = true};
	bool isnull = true;
	Datum value;

	if (row == NULL || slot_attisnull(row, extreme->best->attno))
		return prefix;
	if (extreme->attno != InvalidAttrNumber && !slot_attisnull(row, extreme->attno))
	{
		value = slot_getattr(row, extreme->attno, &isnull);
		deconstruct_array(DatumGetArrayTypeP(value), extreme->best->partial->aggtype,
						  extreme->image.length, extreme->image.by_value,
						  extreme->alignment, &prefix.values, NULL, &prefix.count);
		prefix.is_whole = !is_stored && prefix.count < MAX_FOREMOST;
		return prefix;
	}
	prefix = (Prefix){palloc(sizeof(Datum)), 1, false};
	prefix.values[0] = slot_getattr(row, extreme->best->attno, &isnull);
	return prefix;
}

static void
store_prefix(const Extreme *extreme, TupleTableSlot *row, Prefix prefix, int64 rows)
{
	int kept = foremost_to_keep(prefix.values, prefix.count, extreme->image.length, rows);

	row->tts_isnull[extreme->best->attno - 1] = prefix.count == 0;
	row->tts_values[extreme->best->attno - 1] = prefix.count > 0 ? prefix.values[0] : 0;
	if (extreme->attno == InvalidAttrNumber)
		return;
	row->tts_isnull[extreme->attno - 1] = kept == 0;
	if (kept > 0)
		row->tts_values[extreme->attno - 1] = PointerGetDatum(construct_array(
			prefix.values, kept, extreme->best->partial->aggtype, extreme->image.length,
			extreme->image.by_value, extreme->alignment));
}

/* Make *limit the earlier of itself and the end of a prefix that is not whole. */
static void
limit_by(Extreme *extreme, NullableDatum *limit, Prefix prefix)
{
	if (!prefix.is_whole &&
		(limit->isnull ||
		 precedes(extreme, prefix.values[prefix.count - 1], limit->value)))
		*limit = (NullableDatum){prefix.values[prefix.count - 1], false};
}

/* Take one copy of a value out of "gone", if it has one with the same image. */
static bool
take(const Extreme *extreme, Prefix *gone, Datum value)
{
	for (int i = 0; i < gone->count; i++)
		if (image_equal(gone->values[i], value, &extreme->image))
		{
			gone->values[i] = gone->values[--gone->count];
			return true;
		}
	return false;
}

/* Remove the values that are gone, and those of which a prefix cannot tell. */
static void
subtract(Extreme *extreme, Prefix *prefix, Prefix gone)
{
	Datum end = gone.is_whole ? 0 : gone.values[gone.count - 1];
	int kept = 0;

	for (int i = 0; i < prefix->count; i++)
	{
		if (!gone.is_whole && !precedes(extreme, prefix->values[i], end))
			break;
		if (!take(extreme, &gone, prefix->values[i]))
			prefix->values[kept++] = prefix->values[i];
	}
	prefix->count = kept;
}

static Prefix
merge(Extreme *extreme, Prefix a, Prefix b, NullableDatum limit)
{
	Prefix result = {palloc((a.count + b.count) * sizeof(Datum)), 0, limit.isnull};
	int i = 0;
	int j = 0;

	while (i < a.count || j < b.count)
		result.values[result.count++] =
			j == b.count ||
					(i < a.count && !precedes(extreme, b.values[j], a.values[i])) ?
				a.values[i++] :
				b.values[j++];
	while (!limit.isnull && result.count > 0 &&
		   precedes(extreme, limit.value, result.values[result.count - 1]))
		result.count--;
	return result;
}

bool
extreme_fold(Extreme *extreme, TupleTableSlot *row, int64 count, TupleTableSlot *stored,
			 TupleTableSlot *inserted, TupleTableSlot *deleted)
{
	Prefix prefix = prefix_in(extreme, stored, true);
	Prefix plus = prefix_in(extreme, inserted, false);
	Prefix minus = prefix_in(extreme, deleted, false);
	NullableDatum limit = {.isnull = true};

	limit_by(extreme, &limit, prefix);
	limit_by(extreme, &limit, plus);
	limit_by(extreme, &limit, minus);
	subtract(extreme, &prefix, minus);
	prefix = merge(extreme, prefix, plus, limit);
	store_prefix(extreme, row, prefix, count);
	return prefix.count > 0 || prefix.is_whole;
}

/* ---- Reading through an index ---- */

static void
sort_by(Query *query, int column, Oid sortop)
{
	list_nth_node(TargetEntry, query->targetList, column - 1)->ressortgroupref = column;
	query->sortClause = lappend(query->sortClause, make_sort_clause(column, sortop));
}

/*
 * SELECT value FROM source WHERE the key is the group's ORDER BY value LIMIT n
 *
 * The planner does not see that IS NULL fixes a column, so such keys lead the order.
 * Returns NULL if one cannot be sorted.  *sought gets a Const for each key, to be set.
 */
static Select *
select_foremost(Evaluation *eval, Stage *stage, const Extreme *extreme,
				TupleTableSlot *group, List **sought)
{
	Select *select = select_statement(eval);
	Rows rows = operator_emit(linitial(stage->sources), select, VERSION_NEW);
	Aggref *call =
		(Aggref *) expr_substitute((Node *) extreme->to_store, rows.columns, NIL);
	Node *value = (Node *) linitial_node(TargetEntry, call->args)->expr;
	bool highest = DatumGetBool(
		castNode(Const, lsecond_node(TargetEntry, call->args)->expr)->constvalue);
	List *quals = list_make1(make_null_test(value, IS_NOT_NULL));
	List *columns = list_make1(value);
	Query *query;

	if (call->aggfilter != NULL)
		quals = lappend(quals, call->aggfilter);
	for (int i = 0; i < stage->key->ncolumns; i++)
	{
		Node *key = list_nth(rows.columns, i);
		TypeCacheEntry *type = stage->key->columns[i].type;
		bool isnull;
		Datum datum = slot_getattr(group, i + 1, &isnull);

		*sought =
			lappend(*sought, makeConst(type->type_id, -1, exprCollation(key),
									   type->typlen, datum, isnull, type->typbyval));
		if (isnull)
			columns = lappend(columns, copyObject(key));
		quals = lappend(
			quals, isnull ? make_null_test(key, IS_NULL) :
							make_equality(key, select_value(select, llast(*sought))));
	}
	rows.columns = columns;
	query = select_finish(select, select_filter(rows, quals));
	for (int column = 2; column <= list_length(columns); column++)
	{
		TypeCacheEntry *type = lookup_type_cache(exprType(list_nth(columns, column - 1)),
												 TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		if (!OidIsValid(type->lt_opr))
			return NULL;
		sort_by(query, column, highest ? type->gt_opr : type->lt_opr);
	}
	sort_by(query, 1, extreme->best->precedes);
	query->limitCount = make_int8(MAX_FOREMOST);
	query->limitOption = LIMIT_OPTION_COUNT;
	return select;
}

/* Does the plan do most of its work before its first row, as a sort does? */
static bool
reads_all_first(const Plan *plan)
{
	const Plan *input = IsA(plan, Limit) ? plan->lefttree : plan;

	return input->startup_cost > input->total_cost / 2;
}

/* The statement for the groups whose keys have NULLs in the same places. */
typedef struct Seek
{
	Select *select; /* NULL if no index has the order */
	List *sought;
} Seek;

typedef struct Refill
{
	Evaluation *eval;
	Stage *stage;
	const Extreme *extreme;
	List *seeks;
	Prefix prefix;
} Refill;

/* Make it look for this group, if it has its NULLs in the right places. */
static bool
aim_at(const Seek *seek, TupleTableSlot *group)
{
	bool fits = true;
	ListCell *cell;

	foreach(cell, seek->sought)
	{
		Const *key = lfirst(cell);
		bool isnull;

		key->constvalue = slot_getattr(group, foreach_current_index(cell) + 1, &isnull);
		fits &= isnull == key->constisnull;
	}
	return fits;
}

/* The statement that reads a group's foremost values through an index; or NULL. */
static Select *
statement_for(Refill *refill, TupleTableSlot *group)
{
	Seek *seek;
	ListCell *cell;

	foreach(cell, refill->seeks)
		if (aim_at(lfirst(cell), group))
			return ((Seek *) lfirst(cell))->select;
	seek = palloc0(sizeof(Seek));
	refill->seeks = lappend(refill->seeks, seek);
	seek->select = select_foremost(refill->eval, refill->stage, refill->extreme, group,
								   &seek->sought);
	aim_at(seek, group);
	if (seek->select != NULL && reads_all_first(select_plan(seek->select)->planTree))
		seek->select = NULL;
	return seek->select;
}

static void
append_value(TupleTableSlot *row, void *arg)
{
	Refill *refill = arg;
	const ImageType *type = &refill->extreme->image;
	bool isnull;

	refill->prefix.values[refill->prefix.count++] =
		datumCopy(slot_getattr(row, 1, &isnull), type->by_value, type->length);
}

/* Leaks. */
static void
add_patch(Refill *refill, const Select *select, TupleTableSlot *row, int64 rows,
		  const List *attnos, Bag *patches)
{
	Datum values[MAX_FOREMOST];

	refill->prefix = (Prefix){values};
	run_select(select, append_value, refill);
	store_prefix(refill->extreme, row, refill->prefix, rows);
	bag_add_columns(patches, row, attnos);
	refill->prefix = (Prefix){0};
}

void
extreme_refill(Evaluation *eval, Stage *stage, Extreme *extreme, Target *state,
			   Bag *groups, Bag *stale)
{
	List *attnos = list_make2_int(extreme->best->attno, extreme->attno);
	List *patched = list_concat_copy(stage->source_key, attnos);
	Bag *patches = bag_create(eval->bags, desc_project(stage->desc, patched));
	TupleTableSlot *row = MakeSingleTupleTableSlot(stage->desc, &TTSOpsVirtual);
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "protonbase refill", ALLOCSET_SMALL_SIZES);
	Refill refill = {eval, stage, extreme};

	foreach_row(scan, groups)
	{
		bool isnull;
		int64 rows =
			DatumGetInt64(slot_getattr(scan.row, stage->key->ncolumns + 1, &isnull));
		Select *select =
			rows >= MIN_ROWS_TO_SEEK ? statement_for(&refill, scan.row) : NULL;
		MemoryContext caller = MemoryContextSwitchTo(context);

		if (select != NULL)
			add_patch(&refill, select, ExecCopySlot(row, scan.row), rows, patched,
					  patches);
		else
			bag_add_columns(stale, scan.row, stage->source_key);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	}
	ExecDropSingleTupleTableSlot(row);
	MemoryContextDelete(context);
	if (patches->count > 0)
		target_patch(state, patches, attnos);
}
