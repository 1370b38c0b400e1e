/*
 * excerpt.c
 *		Aggregates that need only some of a group's counted values (values.c).
 *
 *		f(DISTINCT x)					each value once
 *		(array_agg(x ORDER BY y))[n]	the first n rows, or the last
 *		mode()							the first row, in the order of frequency
 *
 * The aggregate itself runs over that excerpt, so the result is PostgreSQL's.  With
 * DISTINCT it runs only for the groups that gain or lose a value.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"

#include "delta/operators/aggregate.h"

typedef struct Excerpt
{
	Method method;
	int wanted;
	Query *template; /* over rows like the values' */
} Excerpt;

static void
add_excerpt(const Excerpt *excerpt, Walk *walk, Bag *rows)
{
	bool once = excerpt->wanted == EACH_VALUE_ONCE;
	int64 left = once ? PG_INT64_MAX : abs(excerpt->wanted);
	TupleTableSlot *row;

	while (left > 0 && (row = walk_next(walk)) != NULL)
		for (int64 copies = once ? 1 : values_count(row); copies > 0 && left > 0;
			 copies--, left--)
			bag_add(rows, row);
}

/* A row with no count gives each group a result, even if it has no values. */
static Bag *
excerpt_load(Evaluation *eval, Method *method, Bag *groups)
{
	Stage *stage = method->values;
	Bag *rows = bag_create(eval->bags, stage->desc);
	Bag *patches = method_patches(eval, method);
	List *key_alone = key_attnos(stage->key);
	Target *values = stage_open_to_read(eval, stage);
	Walk *walk = walk_open(values, stage->order);

	while (list_length(key_alone) < stage->desc->natts)
		key_alone = lappend_int(key_alone, InvalidAttrNumber);
	foreach_row(scan, groups)
	{
		bag_add_columns(rows, scan.row, key_alone);
		walk_seek_key(walk, stage->key, scan.row,
					  ((Excerpt *) method)->wanted < 0 ? WALK_BACK_FROM : WALK_FROM);
		add_excerpt((Excerpt *) method, walk, rows);
	}
	target_close(values);
	if (rows->count > 0)
		region_run(eval, ((Excerpt *) method)->template, constant_create(rows),
				   sink_into_bag, patches);
	bag_clear(rows);
	return patches;
}

static void
excerpt_maintain(Evaluation *eval, Method *method, Target *state, Bag *born)
{
	Stage *values = method->values;
	Delta *delta = change_of(eval, values)->delta;
	Bag *keys;

	if (((Excerpt *) method)->wanted == EACH_VALUE_ONCE)
	{
		delta = delta_select(delta, NULL, attno_range(1, values->desc->natts - 1));
		delta_net(delta);
	}
	keys =
		bag_project(bag_union(delta->inserted, delta->deleted), key_attnos(values->key));
	keys = bag_distinct(bag_union(keys, born), values->key);
	if (keys->count > 0)
		target_patch(state, excerpt_load(eval, method, target_fetch(state, keys)),
					 method->attnos);
}

static const char *
describe_excerpt(const List *aggregates, int wanted)
{
	if (wanted == EACH_VALUE_ONCE)
		return "aggregates a group's distinct values again when one comes or goes";
	if (linitial_node(Aggref, aggregates)->aggfnoid == F_MODE)
		return "looks up the mode";
	return "looks up the first or last rows";
}

Method *
excerpt_create(Stage *values, List *clauses, List *aggregates, int wanted)
{
	Excerpt *excerpt = palloc0(sizeof(Excerpt));
	Node *count = (Node *) desc_var(values->desc, FIRST, values->desc->natts);
	ListCell *cell;

	aggregates = copyObject(aggregates);
	foreach(cell, aggregates)
		lfirst_node(Aggref, cell)->aggfilter =
			(Expr *) make_null_test(count, IS_NOT_NULL);
	excerpt->wanted = wanted;
	excerpt->template = grouping_template(scan_stage(values), clauses, aggregates);
	excerpt->method = (Method){.load = excerpt_load,
							   .maintain = excerpt_maintain,
							   .columns = aggregates,
							   .details = make_int4(wanted),
							   .values = values,
							   .doing = describe_excerpt(aggregates, wanted)};
	return &excerpt->method;
}
