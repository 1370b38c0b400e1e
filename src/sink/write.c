/*
 * write.c
 *		Changing a sink's table by ordinary statements.
 *
 * A delta becomes at most four: two kinds of DELETE, an UPDATE and an INSERT, each joined
 * to a bag of shared rows.  Their AFTER triggers fire when all have run, so that foreign
 * keys and deferrable constraints see only the end result.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "apply/apply.h"
#include "catalog/attempt.h"
#include "catalog/setting.h"
#include "sink/internal.h"

/* In the order in which they run */
typedef enum Verb
{
	DELETE_BY_KEY,
	DELETE_BY_IMAGE, /* each row of the bag ends with how many copies are to go */
	UPDATE_BY_KEY,
	INSERT_ROWS,
	VERBS
} Verb;

typedef struct Job
{
	const Mapping *mapping;
	const Delta *delta;
	Key *key;
	bool in_place;
	Bag *rows[VERBS];
} Job;

typedef struct KeptPlan
{
	struct
	{
		Oid table;
		Verb verb;
	} key;
	char *text; /* in TopMemoryContext, or NULL */
	SPIPlanPtr plan;
} KeptPlan;

static HTAB *kept_plans = NULL;

/* ---- The text of statements.  "t" is the table, and "d" the bag. ---- */

static const char *
table_name(const Mapping *mapping)
{
	return psprintf("%s%s",
					mapping->table->rd_rel->relkind == RELKIND_RELATION ? "ONLY " : "",
					qualified_name(RelationGetRelid(mapping->table)));
}

static const char *
column_name(const Mapping *mapping, int column)
{
	int attno = list_nth_int(mapping->table_attnos, column - 1);

	return quote_identifier(
		NameStr(TupleDescAttr(RelationGetDescr(mapping->table), attno - 1)->attname));
}

/* The first "count" shared columns, under that prefix; with NULL, those of the bag. */
static const char *
column_list(const Mapping *mapping, const char *prefix, int count)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 1; i <= Min(count, mapping->desc->natts); i++)
	{
		appendStringInfoString(&text, i > 1 ? ", " : "");
		if (prefix != NULL)
			appendStringInfo(&text, "%s%s", prefix, column_name(mapping, i));
		else
			appendStringInfo(&text, "d.c%d", i);
	}
	return text.data;
}

static void
append_same_key(StringInfo text, const Mapping *mapping)
{
	ListCell *cell;

	foreach(cell, mapping->key)
	{
		Oid type = TupleDescAttr(mapping->desc, lfirst_int(cell) - 1)->atttypid;

		appendStringInfoString(text,
							   foreach_current_index(cell) > 0 ? " AND " : " WHERE ");
		generate_operator_clause(text,
								 psprintf("t.%s", column_name(mapping, lfirst_int(cell))),
								 type, lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
								 psprintf("d.c%d", lfirst_int(cell)), type);
	}
}

/* Such rows have a null in the key, or else an index on their hash finds them. */
static void
append_delete_by_image(StringInfo text, const Mapping *mapping)
{
	ListCell *cell;

	appendStringInfo(
		text,
		"DELETE FROM %s t USING d, LATERAL (SELECT tableoid, ctid FROM %s s WHERE (",
		table_name(mapping), table_name(mapping));
	foreach(cell, mapping->key)
		appendStringInfo(text, "%ss.%s IS NOT DISTINCT FROM NULL",
						 foreach_current_index(cell) > 0 ? " OR " : "",
						 column_name(mapping, lfirst_int(cell)));
	if (mapping->key == NIL)
		appendStringInfo(text,
						 PUBLIC_SCHEMA
						 ".row_hash(%s) OPERATOR(pg_catalog.=) " PUBLIC_SCHEMA
						 ".row_hash(%s)",
						 column_list(mapping, "s.", MAX_HASHED_COLUMNS),
						 column_list(mapping, NULL, MAX_HASHED_COLUMNS));
	appendStringInfo(
		text,
		") AND pg_catalog.record_image_eq(ROW(%s), ROW(%s)) LIMIT d.copies) found "
		"WHERE t.ctid OPERATOR(pg_catalog.=) found.ctid "
		"AND t.tableoid OPERATOR(pg_catalog.=) found.tableoid",
		column_list(mapping, "s.", INT_MAX), column_list(mapping, NULL, INT_MAX));
}

static void
append_update(StringInfo text, const Mapping *mapping)
{
	const char *separator = "SET";

	appendStringInfo(text, "UPDATE %s t ", table_name(mapping));
	for (int i = 1; i <= mapping->desc->natts; i++)
		if (!list_member_int(mapping->key, i))
		{
			appendStringInfo(text, "%s %s = d.c%d", separator, column_name(mapping, i),
							 i);
			separator = ",";
		}
	appendStringInfoString(text, " FROM d");
	append_same_key(text, mapping);
}

static char *
statement_text(const Mapping *mapping, Verb verb)
{
	StringInfoData text;

	initStringInfo(&text);
	if (verb == DELETE_BY_KEY)
	{
		appendStringInfo(&text, "DELETE FROM %s t USING d", table_name(mapping));
		append_same_key(&text, mapping);
	}
	else if (verb == DELETE_BY_IMAGE)
		append_delete_by_image(&text, mapping);
	else if (verb == UPDATE_BY_KEY)
		append_update(&text, mapping);
	else
		appendStringInfo(
			&text, "INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM d",
			qualified_name(RelationGetRelid(mapping->table)),
			column_list(mapping, "", INT_MAX), column_list(mapping, NULL, INT_MAX));
	return text.data;
}

/* ---- Running them ---- */

/* When a column gets another type, the server parses the text again, with the new bag. */
static SPIPlanPtr
prepare(const Mapping *mapping, Verb verb)
{
	KeptPlan wanted = {{RelationGetRelid(mapping->table), verb}};
	char *text = statement_text(mapping, verb);
	KeptPlan *kept;
	bool found;

	if (kept_plans == NULL)
	{
		HASHCTL control = {.keysize = sizeof(wanted.key), .entrysize = sizeof(KeptPlan)};

		kept_plans =
			hash_create("protonbase sink plans", 16, &control, HASH_ELEM | HASH_BLOBS);
	}
	kept = hash_search(kept_plans, &wanted.key, HASH_ENTER, &found);
	if (found && kept->text != NULL && strcmp(kept->text, text) == 0)
		return kept->plan;
	if (found && kept->text != NULL)
	{
		SPI_freeplan(kept->plan);
		pfree(kept->text);
	}
	*kept = wanted;
	kept->plan = SPI_prepare(text, 0, NULL);
	SPI_keepplan(kept->plan);
	kept->text = MemoryContextStrdup(TopMemoryContext, text);
	return kept->plan;
}

/* One plan serves bags and tables of every size, so it has to look each row up. */
static void
plan_lookups(SPIPlanPtr plan)
{
	static const char *const unwanted[] = {"enable_seqscan", "enable_hashjoin",
										   "enable_mergejoin", "enable_material", "jit"};
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(unwanted); i++)
		set_meanwhile(unwanted[i], "off");
	ReleaseCachedPlan(SPI_plan_get_cached_plan(plan), CurrentResourceOwner);
	AtEOXact_GUC(false, level);
}

static void
run_statement(const Mapping *mapping, Verb verb, Bag *rows)
{
	EphemeralNamedRelationData bag = {{.name = "d",
									   .tupdesc = rows->desc,
									   .enrtype = ENR_NAMED_TUPLESTORE,
									   .enrtuples = 1},
									  bag_store(rows)};
	SPIPlanPtr plan;

	SPI_connect();
	SPI_register_relation(&bag);
	plan = prepare(mapping, verb);
	if (verb != INSERT_ROWS)
		plan_lookups(plan);
	SPI_execute_snapshot(plan, NULL, NULL, GetActiveSnapshot(), InvalidSnapshot, false,
						 false, 0);
	SPI_finish();
}

void
sink_read_rows(const Mapping *mapping, Bag *rows)
{
	TupleTableSlot *row = MakeSingleTupleTableSlot(mapping->desc, &TTSOpsHeapTuple);
	Portal cursor;
	Oid user;
	int context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(user, context | SECURITY_NOFORCE_RLS);
	SPI_connect();
	cursor = SPI_cursor_open_with_args(NULL,
									   psprintf("SELECT %s FROM %s",
												column_list(mapping, "", INT_MAX),
												table_name(mapping)),
									   0, NULL, NULL, NULL, true, CURSOR_OPT_NO_SCROLL);
	for (SPI_cursor_fetch(cursor, true, 100); SPI_processed > 0;
		 SPI_cursor_fetch(cursor, true, 100))
	{
		for (uint64 i = 0; i < SPI_processed; i++)
			bag_add(rows, ExecStoreHeapTuple(SPI_tuptable->vals[i], row, false));
		SPI_freetuptable(SPI_tuptable);
	}
	SPI_cursor_close(cursor);
	SPI_finish();
	SetUserIdAndSecContext(user, context);
}

/* ---- Sorting a delta by verb ---- */

static bool
is_found_by_key(const Job *job, TupleTableSlot *row)
{
	for (int i = 0; i < job->key->ncolumns; i++)
		if (slot_attisnull(row, job->key->columns[i].attno))
			return false;
	return job->key->ncolumns > 0;
}

static void
sort_pair(TupleTableSlot *deleted, TupleTableSlot *inserted, void *arg)
{
	Job *job = arg;

	if (deleted != NULL && inserted != NULL && job->in_place)
	{
		bag_add(job->rows[UPDATE_BY_KEY], inserted);
		return;
	}
	if (deleted != NULL)
		bag_add(job->rows[DELETE_BY_KEY], deleted);
	if (inserted != NULL)
		bag_add(job->rows[INSERT_ROWS], inserted);
}

static Bag *
count_copies(Bag *rows)
{
	int natts = rows->desc->natts;
	TupleDesc desc = CreateTemplateTupleDesc(natts + 1);
	Tally *tally = tally_begin(rows->desc, key_whole_row(rows->desc));
	TupleTableSlot *counted;
	TupleTableSlot *row;
	Bag *result;
	int64 copies;

	for (int attno = 1; attno <= natts; attno++)
		TupleDescCopyEntry(desc, (AttrNumber) attno, rows->desc, (AttrNumber) attno);
	TupleDescInitEntry(desc, (AttrNumber) (natts + 1), "copies", INT8OID, -1, 0);
	counted = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	result = bag_create(rows->pool, desc);
	tally_add_all(tally, rows, 1);
	while ((row = tally_next(tally, &copies)) != NULL)
	{
		slot_getallattrs(row);
		ExecClearTuple(counted);
		memcpy(counted->tts_values, row->tts_values, natts * sizeof(Datum));
		memcpy(counted->tts_isnull, row->tts_isnull, natts * sizeof(bool));
		counted->tts_values[natts] = Int64GetDatum(copies);
		counted->tts_isnull[natts] = false;
		bag_add(result, ExecStoreVirtualTuple(counted));
	}
	return result;
}

static void
sort_delta(Job *job, BagPool *pool)
{
	TupleDesc desc = job->mapping->desc;
	Delta *keyed = delta_create(pool, desc);
	Bag *keyless = bag_create(pool, desc);

	for (Verb verb = 0; verb < VERBS; verb++)
		job->rows[verb] = bag_create(pool, desc);
	foreach_row(scan, job->delta->deleted)
		bag_add(is_found_by_key(job, scan.row) ? keyed->deleted : keyless, scan.row);
	foreach_row(scan, job->delta->inserted)
		bag_add(keyed->deleted->count > 0 && is_found_by_key(job, scan.row) ?
					keyed->inserted :
					job->rows[INSERT_ROWS],
				scan.row);
	if (keyed->deleted->count > 0)
		delta_pair(keyed, job->key, sort_pair, job);
	if (keyless->count > 0)
		job->rows[DELETE_BY_IMAGE] = count_copies(keyless);
}

static void
run_job(void *arg)
{
	Job *job = arg;
	BagPool *pool = bag_pool_begin(NULL);
	EState *estate = CreateExecutorState();

	sort_delta(job, pool);
	current_writing->checksum = 0;
	AfterTriggerBeginQuery();
	for (Verb verb = 0; verb < VERBS; verb++)
		if (job->rows[verb]->count > 0)
			run_statement(job->mapping, verb, job->rows[verb]);
	see_own_writes();
	AfterTriggerEndQuery(estate);
	ExecCloseResultRelations(estate);
	ExecResetTupleTable(estate->es_tupleTable, false);
	FreeExecutorState(estate);
	bag_pool_end(pool);
}

/* Rows can trade the values of another key, which no order of updates allows. */
static void
run_job_somehow(Job *job)
{
	ErrorData *error;

	if (job->mapping->has_other_keys && job->delta->deleted->count > 1)
	{
		if ((error = attempt(run_job, job)) == NULL)
			return;
		if (error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION &&
			error->sqlerrcode != ERRCODE_EXCLUSION_VIOLATION)
			ReThrowError(error);
		job->in_place = false;
	}
	run_job(job);
}

bool
sink_write(const Mapping *mapping, List *members, const Delta *delta)
{
	Job job = {mapping, delta, key_create(mapping->desc, mapping->key, true), true};
	Key *image = key_whole_row(mapping->desc);
	Writing writing = {members};

	current_writing = &writing;
	PG_TRY();
	{
		run_job_somehow(&job);
	}
	PG_FINALLY();
	{
		current_writing = NULL;
	}
	PG_END_TRY();

	foreach_row(scan, delta->inserted)
		writing.checksum -= key_hash(image, scan.row);
	foreach_row(scan, delta->deleted)
		writing.checksum += key_hash(image, scan.row);
	return writing.checksum == 0;
}
