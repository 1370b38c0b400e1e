/*
 * advice.c
 *		Where a plan costs more than its change, and the indexes that would help.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "catalog/extension.h"
#include "delta/advice.h"

static bool
is_of_input(const Lookup *lookup)
{
	return lookup->scan != NULL && lookup->scan->input != NULL;
}

static List *
add_sentence(List *sentences, char *sentence)
{
	ListCell *cell;

	foreach(cell, sentences)
		if (strcmp(lfirst(cell), sentence) == 0)
			return sentences;
	return lappend(sentences, sentence);
}

/* ---- Indexes ---- */

/* How many lookups of the same table are by this column's equality. */
static int
popularity(const Lookup *own, const Search *search, const List *lookups)
{
	int count = 0;
	ListCell *other;
	ListCell *cell;

	foreach(other, lookups)
	{
		Lookup *lookup = lfirst(other);

		foreach(cell, lookup->scan->relid == own->scan->relid ? lookup->equal : NIL)
			count += equal(((Search *) lfirst(cell))->key, search->key);
	}
	return count;
}

/* So that an index for this lookup begins with what others need. */
static void
put_popular_first(Lookup *lookup, const List *lookups)
{
	List *sorted = NIL;
	ListCell *cell;

	foreach(cell, lookup->equal)
	{
		int count = popularity(lookup, lfirst(cell), lookups);
		int place = list_length(sorted);

		while (place > 0 &&
			   popularity(lookup, list_nth(sorted, place - 1), lookups) < count)
			place--;
		sorted = list_insert_nth(sorted, place, lfirst(cell));
	}
	lookup->equal = sorted;
}

static int
width(const Lookup *lookup)
{
	return 2 * list_length(lookup->equal) + (lookup->last != NIL);
}

/* The widest go first, since their indexes may serve the others. */
static List *
propose_indexes(const List *lookups)
{
	List *planned = NIL;
	int widest = 0;
	bool helped;
	ListCell *cell;

	foreach(cell, lookups)
	{
		put_popular_first(lfirst(cell), lookups);
		widest = Max(widest, width(lfirst(cell)));
	}
	for (; widest >= 0; widest--)
	{
		foreach(cell, lookups)
		{
			Lookup *lookup = lfirst(cell);

			if (width(lookup) == widest)
				planned = list_concat(planned,
									  lookup_missing_indexes(lookup, lookup->scan->relid,
															 planned, &helped));
		}
	}
	return planned;
}

/* Would a join or a subquery still lack an index if all but this one were made? */
static bool
is_for_join(const IndexShape *index, const List *planned, const List *lookups)
{
	List *others = list_delete_ptr(list_copy(planned), unconstify(IndexShape *, index));
	bool helped;
	ListCell *cell;

	foreach(cell, lookups)
	{
		Lookup *lookup = lfirst(cell);

		if (lookup->purpose.for_join &&
			lookup_missing_indexes(lookup, lookup->scan->relid, others, &helped) != NIL)
			return true;
	}
	return false;
}

/* CREATE INDEX statements for the view's inputs. */
List *
plan_missing_indexes(const ViewPlan *plan, bool joins_only)
{
	List *lookups = NIL;
	List *statements = NIL;
	List *planned;
	ListCell *cell;

	foreach(cell, plan->obstacle ? NIL : plan_lookups(plan))
		if (is_of_input(lfirst(cell)))
			lookups = lappend(lookups, lfirst(cell));
	planned = propose_indexes(lookups);
	foreach(cell, planned)
		if (!joins_only || is_for_join(lfirst(cell), planned, lookups))
			statements = add_sentence(statements, index_statement(lfirst(cell)));
	return statements;
}

/* ---- Warnings ---- */

static char *
describe_sources(DeltaOp *op)
{
	List *names = NIL;
	StringInfoData text;
	ListCell *cell;

	foreach(cell, operator_scans(op, NIL))
	{
		TableScan *scan = lfirst(cell);

		names = add_sentence(names, scan->stage ?
										psprintf("the result of %s", scan->stage->name) :
										qualified_name(scan->relid));
	}
	initStringInfo(&text);
	foreach(cell, names)
		appendStringInfo(&text, "%s%s", text.len > 0 ? " and " : "",
						 (char *) lfirst(cell));
	return text.data;
}

static bool
is_open_range(const Lookup *lookup)
{
	Search *range = lookup->last ? linitial(lookup->last) : NULL;

	return lookup->purpose.for_join && lookup->equal == NIL && lookup->others == NIL &&
		   range != NULL && range->kind == SEARCH_RANGE &&
		   range->has_low != range->has_high;
}

/* NULL if the lookup reads what it finds and little else. */
static char *
lookup_warning(const Lookup *lookup)
{
	const Purpose *purpose = &lookup->purpose;
	char *sources = describe_sources(lookup->op);
	bool helped;

	if (lookup->scan == NULL && purpose->reads_group)
		return psprintf("%s reads a whole group of %s %s", purpose->step, sources,
						purpose->aim);
	if (lookup->scan == NULL || (purpose->is_rare && !is_of_input(lookup)))
		return psprintf("%s reads all of %s %s, which no index can help", purpose->step,
						sources, purpose->aim);
	if (is_of_input(lookup) &&
		lookup_missing_indexes(lookup, lookup->scan->relid, NIL, &helped) != NIL)
		return psprintf("%s reads %s of %s %s, for want of an index", purpose->step,
						helped ? "too much" : "all", sources, purpose->aim);
	if (is_open_range(lookup))
		return psprintf("%s can read most of %s %s, since its range is open at one end",
						purpose->step, sources, purpose->aim);
	return NULL;
}

/* An EXISTS or a LIMIT can stop early, but these cannot. */
static List *
add_subquery_warnings(List *warnings, DeltaOp *op)
{
	for (int i = 1; i < list_length(op->inputs); i++)
	{
		int hole;
		Query *query = dependent_query_of_hole(op, i, &hole);

		if (query != NULL &&
			(query->hasAggs || query->hasWindowFuncs || query->groupClause ||
			 query->distinctClause || (query->sortClause && !query->limitCount)))
			warnings = add_sentence(
				warnings,
				psprintf("%s reads a whole group of %s each time that it runs a subquery",
						 operator_name(op), describe_sources(operator_input(op, i))));
	}
	return warnings;
}

List *
plan_warnings(const ViewPlan *plan)
{
	List *warnings = NIL;
	ListCell *words;
	ListCell *cell;

	foreach(cell, plan->detail->stages)
		foreach(words, ((Stage *) lfirst(cell))->warnings)
			warnings =
				add_sentence(warnings, psprintf("%s %s", ((Stage *) lfirst(cell))->name,
												(char *) lfirst(words)));
	foreach(cell, plan->detail->operators)
		if (operator_is_map(lfirst(cell)) || operator_is_lateral(lfirst(cell)))
			warnings = add_subquery_warnings(warnings, lfirst(cell));
	foreach(cell, plan_lookups(plan))
	{
		char *warning = lookup_warning(lfirst(cell));

		if (warning != NULL)
			warnings = add_sentence(warnings, warning);
	}
	return warnings;
}
