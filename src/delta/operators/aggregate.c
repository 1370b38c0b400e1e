/*
 * aggregate.c
 *		GROUP BY.
 *
 * If every aggregate is foldable, the state table holds each group's accumulators:
 *
 *		state(new) = state(old) + partial(X+) - partial(X-)
 *
 * A group is read again only for a minimum or maximum that has left, or when the
 * spelling of its key has: 1.0 must become 1.00 once only such rows remain.
 *
 * With any other aggregate, the table holds results, and each group is a region.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/extension.h"
#include "delta/operators/accumulator.h"

typedef struct Aggregate
{
	Stage stage;
	Accumulators accumulators; /* the first counts the group's rows */
	Key *spelling;			   /* key columns in which equal values can differ */
	Accumulator *spellings;	   /* a census of their hashes, if there are any */
	Query *reread;			   /* the key, and then these columns: */
	List *reread_columns;
} Aggregate;

typedef struct Fold
{
	Aggregate *aggregate;
	Target *state;
	TupleTableSlot *row;
	Bag *stale; /* keys of the groups to read again */
	MemoryContext context;
} Fold;

static NullableDatum
value_in(TupleTableSlot *row, AttrNumber attno)
{
	NullableDatum result = {.isnull = true};

	if (row != NULL)
		result.value = slot_getattr(row, attno, &result.isnull);
	return result;
}

static void
set_value(TupleTableSlot *row, AttrNumber attno, NullableDatum value)
{
	row->tts_values[attno - 1] = value.value;
	row->tts_isnull[attno - 1] = value.isnull;
}

static NullableDatum
combine(PGFunction function, NullableDatum a, NullableDatum b)
{
	if (a.isnull || b.isnull)
		return a.isnull ? b : a;
	return (NullableDatum){DirectFunctionCall2(function, a.value, b.value), false};
}

/* Any value precedes NULL. */
static bool
precedes(const Accumulator *extreme, NullableDatum a, NullableDatum b)
{
	if (a.isnull || b.isnull)
		return !a.isnull;
	return DatumGetBool(OidFunctionCall2Coll(
		get_opcode(extreme->precedes), extreme->partial->inputcollid, a.value, b.value));
}

/* Returns false if the accumulator's new value cannot be known without a read. */
static bool
fold_accumulator(const Accumulator *accumulator, TupleTableSlot *row,
				 TupleTableSlot *stored, TupleTableSlot *inserted,
				 TupleTableSlot *deleted)
{
	NullableDatum value = value_in(stored, accumulator->attno);
	NullableDatum plus = value_in(inserted, accumulator->attno);
	NullableDatum minus = value_in(deleted, accumulator->attno);
	bool lost = false;

	if (accumulator->add != NULL)
		value =
			combine(accumulator->add, combine(accumulator->subtract, value, minus), plus);
	else
	{
		lost = !minus.isnull && !precedes(accumulator, value, minus);
		if (lost ? !precedes(accumulator, value, plus) :
				   precedes(accumulator, plus, value))
		{
			value = plus;
			lost = false;
		}
	}
	set_value(row, accumulator->attno, value);
	return !lost;
}

static void
copy_columns(TupleTableSlot *row, TupleTableSlot *from, int count)
{
	for (int attno = 1; attno <= count; attno++)
		set_value(row, (AttrNumber) attno, value_in(from, (AttrNumber) attno));
}

static bool
spelling_survives(const Aggregate *aggregate, TupleTableSlot *row)
{
	return aggregate->spellings == NULL ||
		   census_count(value_in(row, aggregate->spellings->attno).value,
						(int32) key_hash(aggregate->spelling, row)) > 0;
}

/* Compute the group's new state in fold->row; returns its number of rows. */
static int64
fold_row(Fold *fold, TupleTableSlot *stored, TupleTableSlot *inserted,
		 TupleTableSlot *deleted)
{
	Aggregate *aggregate = fold->aggregate;
	int nkeys = aggregate->accumulators.nkeys;
	TupleTableSlot *row = ExecClearTuple(fold->row);
	int64 remaining = DatumGetInt64(value_in(stored, (AttrNumber) (nkeys + 1)).value) -
					  DatumGetInt64(value_in(deleted, (AttrNumber) (nkeys + 1)).value);
	bool known = true;
	ListCell *cell;

	if (remaining < 0)
		report_missing_row(NULL);
	copy_columns(row, remaining > 0 ? stored : inserted, nkeys);
	foreach(cell, aggregate->accumulators.all)
	{
		Accumulator *accumulator = lfirst(cell);
		bool forget = remaining == 0 && accumulator->add == NULL;

		known &= fold_accumulator(accumulator, row, forget ? NULL : stored, inserted,
								  forget ? NULL : deleted);
	}
	ExecStoreVirtualTuple(row);
	if (remaining > 0 && !(known && spelling_survives(aggregate, row)))
		bag_add_columns(fold->stale, row, aggregate->stage.source_key);
	return DatumGetInt64(value_in(row, (AttrNumber) (nkeys + 1)).value);
}

static void
fold_group(TupleTableSlot *deleted, TupleTableSlot *inserted, void *arg)
{
	Fold *fold = arg;
	Stage *stage = &fold->aggregate->stage;
	TupleTableSlot *stored;
	MemoryContext caller;
	int64 count;

	target_seek(fold->state, stage->key, deleted ? deleted : inserted);
	stored = target_next(fold->state);

	caller = MemoryContextSwitchTo(fold->context);
	count = fold_row(fold, stored, inserted, deleted);
	MemoryContextSwitchTo(caller);

	/* Without GROUP BY there is a row even for no input. */
	if (stored == NULL)
		target_insert(fold->state, fold->row);
	else if (count == 0 && stage->source_key != NIL)
		target_delete(fold->state, stored);
	else
		target_update(fold->state, stored, fold->row);
	MemoryContextReset(fold->context);
}

static void
add_partials(Evaluation *eval, Stage *stage, Bag *rows, Bag *partials)
{
	if (rows->count > 0)
		region_run(eval, stage->template, constant_create(rows), sink_into_bag, partials);
}

static void
aggregate_maintain(Evaluation *eval, Stage *stage, Target *state)
{
	Aggregate *aggregate = (Aggregate *) stage;
	Delta *delta = operator_delta(eval, linitial(stage->sources));
	Delta *partials = delta_create(eval->bags, stage->desc);
	Fold fold = {aggregate, state, MakeSingleTupleTableSlot(stage->desc, &TTSOpsVirtual),
				 bag_create(eval->bags, desc_project(stage->desc, stage->source_key)),
				 AllocSetContextCreate(CurrentMemoryContext, "protonbase fold",
									   ALLOCSET_SMALL_SIZES)};

	add_partials(eval, stage, delta->inserted, partials->inserted);
	add_partials(eval, stage, delta->deleted, partials->deleted);
	delta_pair(partials, stage->key, fold_group, &fold);
	target_flush(state);

	if (fold.stale->count > 0)
	{
		Bag *values =
			bag_create(eval->bags, ExecCleanTypeFromTL(aggregate->reread->targetList));

		region_reread(eval, stage, aggregate->reread, fold.stale, sink_into_bag, values);
		target_patch(state, values, aggregate->reread_columns);
	}
}

static const StageKind aggregate_kind = {
	.size = sizeof(Aggregate), .compute = region_compute, .maintain = aggregate_maintain};

/* SELECT the key, "computed" FROM source GROUP BY the key */
static Query *
grouping_template(DeltaOp *source, List *clauses, List *computed)
{
	int nkeys = list_length(clauses);
	Query *template = region_template(source, nkeys, computed);

	template->targetList =
		list_truncate(template->targetList, nkeys + list_length(computed));
	template->groupClause = clauses;
	template->hasAggs = true;
	return template;
}

/* Returns a census of the key's spellings, or NULL if it has but one. */
static Accumulator *
count_spellings(Accumulators *set, DeltaOp *source, List **attnos)
{
	List *columns = NIL;

	for (int attno = 1; attno <= set->nkeys && list_length(columns) < MAX_HASHED_COLUMNS;
		 attno++)
		if (!equal_means_identical((Node *) desc_var(source->desc, FIRST, attno)))
		{
			columns = lappend(columns, desc_var(source->desc, FIRST, attno));
			*attnos = lappend_int(*attnos, attno);
		}
	if (columns == NIL)
		return NULL;
	return accumulate(set, catalog_function("census"),
					  make_call(catalog_function("row_hash"), columns), NULL);
}

static void
prepare_reread(Aggregate *aggregate, DeltaOp *source, List *clauses)
{
	List *values = NIL;
	ListCell *cell;

	aggregate->reread_columns = key_attnos(aggregate->spelling);
	foreach(cell, aggregate->reread_columns)
		values = lappend(values, desc_var(source->desc, FIRST, lfirst_int(cell)));
	foreach(cell, aggregate->accumulators.all)
	{
		Accumulator *accumulator = lfirst(cell);

		if (accumulator->add == NULL)
		{
			values = lappend(values, accumulator->partial);
			aggregate->reread_columns =
				lappend_int(aggregate->reread_columns, accumulator->attno);
		}
	}
	aggregate->reread = grouping_template(source, clauses, values);
}

/* aggregate_create(), for aggregates that are foldable and have no DISTINCT. */
DeltaOp *
fold_create(DeltaOp *source, List *clauses, List *aggregates)
{
	Accumulators set = {list_length(clauses), NIL};
	List *key = attno_range(1, set.nkeys);
	List *results = list_truncate(desc_vars(source->desc, FIRST), set.nkeys);
	List *partials = NIL;
	List *spelled = NIL;
	Accumulator *spellings;
	Aggregate *aggregate;
	Query *template;
	ListCell *cell;

	accumulate(&set, F_COUNT_, NULL, NULL);
	spellings = count_spellings(&set, source, &spelled);
	foreach(cell, aggregates)
		results = lappend(results, aggregate_result(&set, lfirst(cell)));
	foreach(cell, set.all)
		partials = lappend(partials, ((Accumulator *) lfirst(cell))->partial);
	template = grouping_template(source, clauses, partials);

	aggregate = stage_allocate(&aggregate_kind, list_make1(source),
							   ExecCleanTypeFromTL(template->targetList), key);
	aggregate->accumulators = set;
	aggregate->spellings = spellings;
	aggregate->spelling = key_create(source->desc, spelled, true);
	prepare_reread(aggregate, source, clauses);
	aggregate->stage.template = template;
	aggregate->stage.source_key = key;
	aggregate->stage.key_is_unique = aggregate->stage.key->is_unique = true;
	aggregate->stage.rarely_rereads =
		list_length(aggregate->reread_columns) == list_length(spelled);
	stage_label(&aggregate->stage,
				aggregates ? STAGE_FOLDED_AGGREGATE : STAGE_FOLDED_DISTINCT,
				aggregates ? "Aggregate" : "Distinct",
				psprintf("updates from the delta%s; keeps one row for each group",
						 aggregate->stage.rarely_rereads ?
							 "" :
							 ", and rereads a group when its minimum or maximum leaves"));
	return map_create(scan_stage(&aggregate->stage), NIL, results, NULL);
}

/* An operator for the variances that a stage keeps sums for; NULL if there are none. */
DeltaOp *
fold_variances(Stage *stage)
{
	List *variances = stage->kind == &aggregate_kind ?
						  ((Aggregate *) stage)->accumulators.variances :
						  NIL;

	return variances ? map_create(scan_stage(stage), NIL, variances, NULL) : NULL;
}

/* DISTINCT keeps its values in a table, and no column can hold an anonymous record. */
static bool
can_fold(Node *term)
{
	Aggref *call = (Aggref *) term;

	return IsA(term, Aggref) && aggregate_is_foldable(call) &&
		   (call->aggdistinct == NIL ||
			get_typtype(linitial_oid(call->aggargtypes)) != TYPTYPE_PSEUDO);
}

/*
 * The source's first columns are the key, one for each clause.  The aggregates are
 * bound to it.  The result has the key and then the aggregates.
 */
DeltaOp *
aggregate_create(DeltaOp *source, List *clauses, List *aggregates)
{
	bool foldable = true;
	Stage *stage;
	ListCell *cell;

	foreach(cell, aggregates)
		foldable &= can_fold(lfirst(cell));
	if (foldable)
	{
		aggregates = copyObject(aggregates);
		return fold_create(separate_distinct(source, clauses, aggregates), clauses,
						   aggregates);
	}

	stage = region_create(source, grouping_template(source, clauses, aggregates),
						  attno_range(1, list_length(clauses)));
	if (clauses != NIL)
		stage_label(stage, STAGE_GROUPED_AGGREGATE, "Aggregate",
					"recomputes the touched groups; keeps its result");
	else
		stage_label(stage, STAGE_WHOLE_AGGREGATE, "Aggregate without GROUP BY",
					"RECOMPUTES WHOLE when its input changes; keeps its result");
	stage->key_is_unique = stage->key->is_unique = true;
	return scan_stage(stage);
}
