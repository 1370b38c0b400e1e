/*
 * window_slices.c
 *		Having the server compute window functions over parts of partitions.
 *
 * A *slice* is a run of consecutive rows, with a margin on each side for their frames to
 * reach into.  One query treats each slice as a partition.  Its results for the margins
 * are wrong, and are dropped.  A row of a slice is laid out as:
 *
 *		the new row, without framed columns
 *		the running and framed columns of the stored row
 *		the number of the slice, and the address of the stored row
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/pg_operator.h"
#include "executor/executor.h"

#include "delta/operators/window.h"

/* Enough to pay for starting a query, and few enough to be sorted in memory. */
#define BATCH_ROWS 2000

/* In place of an address */
#define NOT_STORED (-1)
#define IN_MARGIN (-2)

struct Slices
{
	Evaluation *eval;
	const Window *window;
	Target *state;
	RowSink sink;
	void *arg;

	int unframed;
	AttrNumber number_attno; /* the address follows, and then the query's results */
	int64 number;
	Bag *rows;
	Bag *held[NHOLDINGS];
	Bag *changed;

	TupleTableSlot *input; /* a row of a slice */
	TupleTableSlot *new;
	TupleTableSlot *old;
	Key *derived; /* the running and framed columns */
};

Slices *
slices_begin(Evaluation *eval, const Window *window, Target *state, RowSink sink,
			 void *arg)
{
	Slices *slices = palloc(sizeof(Slices));
	TupleDesc stored = window->stage.desc;
	List *derived = attno_range(window->tie + 1, stored->natts - window->tie);
	List *layout = list_concat(attno_range(1, window_unframed(window)), derived);
	List *columns =
		lappend(lappend(desc_vars(desc_project(stored, layout), FIRST), make_int8(0)),
				make_int8(0));
	TupleDesc desc = desc_of(columns);

	*slices = (Slices){
		.eval = eval,
		.window = window,
		.state = state,
		.sink = sink,
		.arg = arg,
		.unframed = window_unframed(window),
		.number_attno = (AttrNumber) (desc->natts - 1),
		.rows = bag_create(eval->bags, desc),
		.changed = bag_create(eval->bags, desc_of(list_concat(columns, window->framed))),
		.input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual),
		.new = MakeSingleTupleTableSlot(stored, &TTSOpsVirtual),
		.old = MakeSingleTupleTableSlot(stored, &TTSOpsVirtual),
		.derived = key_create(stored, derived, true)};
	for (int i = 0; i < NHOLDINGS; i++)
		slices->held[i] = bag_create(eval->bags, desc);
	return slices;
}

/* Positions count from zero. */
static void
copy_columns(TupleTableSlot *to, int to_first, TupleTableSlot *from, int first, int count)
{
	slot_getallattrs(from);
	memcpy(to->tts_values + to_first, from->tts_values + first, count * sizeof(Datum));
	memcpy(to->tts_isnull + to_first, from->tts_isnull + first, count * sizeof(bool));
}

static void
write_row(Slices *slices, TupleTableSlot *row, TupleTableSlot *stored)
{
	if (slices->state == NULL)
		slices->sink(row, slices->arg);
	else if (stored == NULL)
		target_insert(slices->state, row);
	else if (!key_match(slices->derived, row, slices->derived, stored))
		target_update(slices->state, stored, row);
}

/* ---- Gathering ---- */

static void
put_row(Slices *slices, Bag *bag, int64 address)
{
	TupleTableSlot *input = slices->input;
	int position = slices->number_attno - 1;

	input->tts_values[position] = Int64GetDatum(slices->number);
	input->tts_values[position + 1] = Int64GetDatum(address);
	input->tts_isnull[position] = input->tts_isnull[position + 1] = false;
	bag_add(bag, input);
}

static void
gather(Slices *slices, Bag *bag, TupleTableSlot *row, TupleTableSlot *stored)
{
	TupleTableSlot *input = ExecStoreAllNullTuple(slices->input);

	copy_columns(input, 0, row, 0, slices->unframed);
	if (stored != NULL)
		copy_columns(input, slices->unframed, stored, slices->window->tie,
					 slices->derived->ncolumns);
	put_row(slices, bag, stored != NULL ? itemptr_encode(&stored->tts_tid) : NOT_STORED);
}

void
slices_add(Slices *slices, TupleTableSlot *row, TupleTableSlot *stored)
{
	if (slices->window->framed == NIL)
		write_row(slices, row, stored);
	else
		gather(slices, slices->rows, row, stored);
}

/* It is its own last peer, and no other row's, so no slice needs it. */
void
slices_add_alone(Slices *slices, TupleTableSlot *row)
{
	TupleTableSlot *new = ExecStoreAllNullTuple(slices->new);
	ListCell *cell;

	copy_columns(new, 0, row, 0, slices->unframed);
	foreach(cell, slices->window->at_last_peer)
		row_set_value(new, slices->unframed + foreach_current_index(cell) + 1,
					  row_value(row, lfirst_int(cell)));
	write_row(slices, new, NULL);
}

void
slices_hold(Slices *slices, TupleTableSlot *stored, Holding holding)
{
	if (slices->window->framed != NIL)
		gather(slices, slices->held[holding], stored, stored);
}

static int64
address_in(const Slices *slices, TupleTableSlot *row)
{
	bool isnull;

	return DatumGetInt64(slot_getattr(row, slices->number_attno + 1, &isnull));
}

/* Move held rows into the current slice. */
static void
release(Slices *slices, Bag *held, bool into_margin)
{
	if (held->count == 0)
		return;
	foreach_row(scan, held)
	{
		copy_columns(ExecStoreAllNullTuple(slices->input), 0, scan.row, 0,
					 held->desc->natts);
		put_row(slices, slices->rows,
				into_margin ? IN_MARGIN : address_in(slices, scan.row));
	}
	bag_clear(held);
}

void
slices_join(Slices *slices)
{
	for (int i = 0; i < NHOLDINGS; i++)
		release(slices, slices->held[i], false);
}

/* ---- Computing ---- */

static void
name_columns_by_number(List *target_list, int count)
{
	for (int i = 0; i < count; i++)
		list_nth_node(TargetEntry, target_list, i)->ressortgroupref = i + 1;
}

/*
 * SELECT *, framed FROM (SELECT * FROM rows ORDER BY slice, the stage's order).  That is
 * the order of each window and more, so none sorts again, and all see the same ties.
 */
static void
run_slices(Slices *slices, RowSink sink)
{
	const Window *window = slices->window;
	int natts = slices->rows->desc->natts;
	List *partition =
		list_make1(make_sort_clause(slices->number_attno, Int8LessOperator));
	Select *select = select_statement(slices->eval);
	Select *inner = select_begin(select);
	Query *sorted = select_finish(inner, select_bag(inner, slices->rows));
	Rows rows = select_subquery(select, sorted, false);
	Query *query;
	ListCell *cell;

	name_columns_by_number(sorted->targetList, natts);
	sorted->sortClause = list_concat_copy(partition, window->sort_clauses);
	rows.columns =
		list_concat(rows.columns,
					(List *) expr_substitute((Node *) window->framed, rows.columns, NIL));
	query = select_finish(select, rows);
	name_columns_by_number(query->targetList, natts);
	query->hasWindowFuncs = true;
	query->windowClause = copyObject(window->clauses);
	foreach(cell, query->windowClause)
		lfirst_node(WindowClause, cell)->partitionClause = partition;
	run_select(select, sink, slices);
}

/* Split a row of the query into the new row and the stored one; NULL if there is none. */
static TupleTableSlot *
unpack(Slices *slices, TupleTableSlot *result)
{
	const Window *window = slices->window;
	TupleTableSlot *new = ExecStoreAllNullTuple(slices->new);
	TupleTableSlot *old = ExecStoreAllNullTuple(slices->old);

	copy_columns(new, 0, result, 0, slices->unframed);
	copy_columns(new, slices->unframed, result, slices->number_attno + 1,
				 list_length(window->framed));
	if (address_in(slices, result) == NOT_STORED)
		return NULL;
	copy_columns(old, 0, result, 0, window->tie);
	copy_columns(old, window->tie, result, slices->unframed, slices->derived->ncolumns);
	itemptr_decode(&old->tts_tid, address_in(slices, result));
	return old;
}

/* A RowSink.  Stored rows cannot be updated until the query has ended. */
static void
take_result(TupleTableSlot *result, void *arg)
{
	Slices *slices = arg;
	TupleTableSlot *stored;

	if (address_in(slices, result) == IN_MARGIN)
		return;
	stored = unpack(slices, result);
	if (stored == NULL)
		write_row(slices, slices->new, NULL);
	else if (!key_match(slices->derived, slices->new, slices->derived, stored))
		bag_add(slices->changed, result);
}

/* Compute and write the slices so far, which must be complete. */
static void
compute_slices(Slices *slices)
{
	run_slices(slices, take_result);
	bag_clear(slices->rows);
	foreach_row(scan, slices->changed)
		target_update(slices->state, unpack(slices, scan.row), slices->new);
	bag_clear(slices->changed);
}

void
slices_cut(Slices *slices)
{
	release(slices, slices->held[HELD_AFTER], true);
	if (slices->rows->count >= BATCH_ROWS)
		compute_slices(slices);
	slices->number++;
	release(slices, slices->held[HELD_BEFORE], true);
	release(slices, slices->held[HELD_WITHIN], false);
}

void
slices_end(Slices *slices)
{
	release(slices, slices->held[HELD_AFTER], true);

	/* Even with no rows, the server checks the offsets of frames. */
	if (slices->rows->count > 0 ||
		(slices->state == NULL && slices->window->framed != NIL))
		compute_slices(slices);
}
