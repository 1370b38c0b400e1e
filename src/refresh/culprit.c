/*
 * culprit.c
 *		Finding the change that makes a refresh fail.
 *
 * The view's query worked before the pending changes, and fails with them.  We take all
 * changes to one row as a *suspect*, order the suspects by their last change, and bisect:
 * each trial runs the query over tables from which the later ones have been undone.  That
 * needs no knowledge of operators, and finds a deleted row or the last term of a sum too.
 * If the query itself does not fail, a trial also writes its rows to the view and the
 * sinks, whose indexes, constraints and triggers may.  Every trial is rolled back.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "refresh/internal.h"
#include "sink/sink.h"
#include "timetravel/timetravel.h"

#define MAX_VALUE_LENGTH 64

/* At first a row of a log; then, with its last transaction, all those with one key. */
typedef struct Suspect
{
	Oid relid;
	uint32 hash;   /* of the key */
	uint32 effect; /* the signed hash of the columns that the view reads */
	int32 rank;	   /* by time */
	TimestampTz time;
	FullTransactionId xid;
} Suspect;

typedef struct Search
{
	Refresh *refresh;
	ErrorData *original;
	ErrorData *error; /* of the last trial that failed, or the original */
	ViewPlan *plan;
	bool writes; /* do the trials? */
	Suspect *suspects;
	int count;
	int capacity;
	int applied; /* in this trial: so many suspects */
	const Suspect *culprit;
	char *key;	  /* its key as text, if the caller may see that */
	bool is_gone; /* its last change left no row */
	bool is_solved;
} Search;

/* One table's pending changes. */
typedef struct Pass
{
	Relation relation;
	List *attnos; /* that the view reads */
	Key *image;	  /* the same */
	Key *key;
	Delta *delta; /* of the evaluation */
	LogScan *scan;
} Pass;

typedef void (*Visitor)(Search *search, Pass *pass, TupleTableSlot *row, int sign);

static List *
identifying_columns(Relation relation, List *otherwise)
{
	ViewState *upstream = view_state_fetch(RelationGetRelid(relation), NULL);
	List *key = upstream != NULL ? upstream->key_columns : table_key(relation);

	return key != NIL ? key : otherwise;
}

static void
visit_table(Search *search, Evaluation *eval, Oid relid, Visitor visit)
{
	Pass pass = {0};
	Bitmapset *columns = NULL;
	TupleTableSlot *row;
	int sign;
	ListCell *cell;

	if ((pass.delta = evaluation_input_delta(eval, relid, &pass.attnos)) == NULL)
		return;
	pass.relation = table_open(relid, NoLock);
	pass.image = key_create(RelationGetDescr(pass.relation), pass.attnos, true);
	pass.key = key_create(RelationGetDescr(pass.relation),
						  identifying_columns(pass.relation, pass.attnos), true);
	foreach(cell, list_concat(key_attnos(pass.key), pass.attnos))
		columns = bms_add_member(columns, lfirst_int(cell));
	pass.scan = changelog_scan_begin(pass.relation, columns, search->refresh->position,
									 GetActiveSnapshot());
	while ((row = changelog_scan_next(pass.scan, &sign)) != NULL)
		visit(search, &pass, row, sign);
	if (changelog_scan_was_cut(pass.scan))
		budget_give_up("a change log was cut");
	changelog_scan_end(pass.scan);
	table_close(pass.relation, NoLock);
	delta_net(pass.delta);
}

/* Returns an evaluation whose inputs have the deltas that the visitor has filled. */
static Evaluation *
visit_changes(Search *search, Visitor visit)
{
	Evaluation *eval =
		evaluation_begin(search->plan, plan_clock(search->plan), false, NULL);
	ListCell *cell;

	evaluation_attach_recalls(eval, managed_state(search->refresh->view)->state_tables);
	evaluation_read_changes(eval, search->refresh->position, NIL, false);
	foreach(cell, search->plan->tables)
		visit_table(search, eval, lfirst_oid(cell), visit);
	return eval;
}

/* ---- The suspects ---- */

static Suspect
suspect_of(const Pass *pass, TupleTableSlot *row)
{
	return (Suspect){RelationGetRelid(pass->relation), key_hash(pass->key, row)};
}

static int
compare_rows(const void *left, const void *right)
{
	const Suspect *a = left;
	const Suspect *b = right;

	if (a->relid != b->relid)
		return a->relid < b->relid ? -1 : 1;
	return (a->hash > b->hash) - (a->hash < b->hash);
}

static int
compare_times(const void *left, const void *right)
{
	const Suspect *a = left;
	const Suspect *b = right;

	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return (a->xid.value > b->xid.value) - (a->xid.value < b->xid.value);
}

static int
compare_rows_and_times(const void *left, const void *right)
{
	int order = compare_rows(left, right);

	return order != 0 ? order : compare_times(left, right);
}

static void
collect(Search *search, Pass *pass, TupleTableSlot *row, int sign)
{
	Suspect suspect = suspect_of(pass, row);

	if (search->count == search->capacity)
	{
		search->capacity *= 2;
		if (search->capacity * sizeof(Suspect) > (Size) maintenance_work_mem * 1024)
			budget_give_up("too many changes");
		search->suspects = repalloc(search->suspects, search->capacity * sizeof(Suspect));
	}

	/* With no columns read, a row still counts. */
	suspect.effect = (key_hash(pass->image, row) | 1) * (uint32) sign;
	suspect.time = changelog_scan_time(pass->scan);
	suspect.xid = changelog_scan_xid(pass->scan);
	search->suspects[search->count++] = suspect;
}

/* Keep for each row the last transaction that had any effect on it. */
static void
list_suspects(Search *search)
{
	Suspect *all;
	uint32 effect = 0;
	int kept = 0;

	search->capacity = 64;
	search->suspects = palloc(search->capacity * sizeof(Suspect));
	evaluation_end(visit_changes(search, collect));
	all = search->suspects;
	qsort(all, search->count, sizeof(Suspect), compare_rows_and_times);
	for (int i = 0; i < search->count; i++)
	{
		effect += all[i].effect;
		if (effect == 0 ||
			(i + 1 < search->count && compare_rows_and_times(&all[i], &all[i + 1]) == 0))
			continue;
		if (kept == 0 || compare_rows(&all[kept - 1], &all[i]) != 0)
			kept++;
		all[kept - 1] = all[i];
		effect = 0;
	}
	search->count = kept;
	qsort(all, kept, sizeof(Suspect), compare_times);
	for (int i = 0; i < kept; i++)
		all[i].rank = i;
	qsort(all, kept, sizeof(Suspect), compare_rows);
}

/* ---- Trials ---- */

static void
undo_if_later(Search *search, Pass *pass, TupleTableSlot *row, int sign)
{
	Suspect sought = suspect_of(pass, row);
	const Suspect *suspect =
		bsearch(&sought, search->suspects, search->count, sizeof(Suspect), compare_rows);

	if (suspect != NULL && suspect->rank >= search->applied)
		bag_add_columns(sign > 0 ? pass->delta->inserted : pass->delta->deleted, row,
						pass->attnos);
}

static void
ignore_row(TupleTableSlot *row, void *arg)
{
}

/* The view's log now has rows that no sink could take, and their retractions. */
static void
try_sinks(const Refresh *refresh)
{
	Oid owner;
	int context;
	ListCell *cell;

	GetUserIdAndSecContext(&owner, &context);
	SetUserIdAndSecContext(refresh->caller, context);
	foreach(cell, sinks_of(refresh->view))
		sink_deliver(refresh->view, lfirst_oid(cell), true);
	SetUserIdAndSecContext(owner, context);
}

static void
run_trial(void *arg)
{
	Search *search = arg;
	Evaluation *eval = visit_changes(search, undo_if_later);

	if (search->writes)
	{
		Target *view =
			target_open(eval->bags, search->refresh->view, evaluation_key(eval), NULL);
		Merge *merge = merge_begin(view, NULL);

		evaluation_run_rewound(eval, merge_add, merge);
		merge_end(merge);
		target_close(view);
		try_sinks(search->refresh);
	}
	else
		evaluation_run_rewound(eval, ignore_row, NULL);
	evaluation_end(eval);
}

/* A user's function can raise any code, so rule out just what no value brings about. */
static bool
may_lie_in_rows(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return !error_is_transient(error->sqlerrcode) &&
		   category != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
		   category != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
}

static bool
same_text(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "") == 0;
}

/* Part of a transaction can break constraints that the whole of it keeps. */
static bool
is_same_objection(const ErrorData *a, const ErrorData *b)
{
	return a->sqlerrcode == b->sqlerrcode &&
		   same_text(a->constraint_name, b->constraint_name);
}

/* Does it fail with so many suspects?  Another row than at first may give the error. */
static bool
fails_with(Search *search, int applied)
{
	ErrorData *error;

	search->applied = applied;
	error = attempt_and_undo(run_trial, search);
	if (error == NULL)
		return false;
	if (!may_lie_in_rows(error))
		ReThrowError(error);
	if (search->writes && !is_same_objection(error, search->error))
		return false;
	if (search->writes && error->hint == NULL)
		error->hint = search->error->hint;
	search->error = error;
	return true;
}

/* ---- The report ---- */

static bool
caller_may_read(const Search *search, Oid relid, const List *attnos)
{
	Oid caller = search->refresh->caller;
	ListCell *cell;

	if (pg_class_aclcheck(relid, caller, ACL_SELECT) == ACLCHECK_OK)
		return true;
	foreach(cell, attnos)
		if (pg_attribute_aclcheck(relid, (AttrNumber) lfirst_int(cell), caller,
								  ACL_SELECT) != ACLCHECK_OK)
			return false;
	return attnos != NIL;
}

static void
append_value(StringInfo text, TupleTableSlot *row, int attno)
{
	bool isnull;
	Datum datum = slot_getattr(row, attno, &isnull);
	const char *value;
	Oid output;
	bool is_varlena;
	int length;

	getTypeOutputInfo(TupleDescAttr(row->tts_tupleDescriptor, attno - 1)->atttypid,
					  &output, &is_varlena);
	value = isnull ? "null" : OidOutputFunctionCall(output, datum);
	length = pg_mbcliplen(value, (int) strlen(value), MAX_VALUE_LENGTH);
	appendStringInfo(text, "%.*s%s", length, value, value[length] != '\0' ? "..." : "");
}

static void
describe_if_culprit(Search *search, Pass *pass, TupleTableSlot *row, int sign)
{
	Suspect suspect = suspect_of(pass, row);
	List *attnos;
	StringInfoData names;
	StringInfoData values;
	ListCell *cell;

	if (compare_rows(&suspect, search->culprit) != 0 ||
		!FullTransactionIdEquals(changelog_scan_xid(pass->scan), search->culprit->xid))
		return;
	search->is_gone &= sign < 0;
	attnos = key_attnos(pass->key);
	if (search->key != NULL || !caller_may_read(search, suspect.relid, attnos) ||
		check_enable_rls(suspect.relid, search->refresh->caller, true) == RLS_ENABLED)
		return;
	initStringInfo(&names);
	initStringInfo(&values);
	foreach(cell, attnos)
	{
		const char *separator = foreach_current_index(cell) > 0 ? ", " : "";

		appendStringInfo(
			&names, "%s%s", separator,
			get_attname(suspect.relid, (AttrNumber) lfirst_int(cell), false));
		appendStringInfoString(&values, separator);
		append_value(&values, row, lfirst_int(cell));
	}
	search->key = psprintf("(%s)=(%s)", names.data, values.data);
}

/* NULL if the caller may know nothing of it. */
static char *
describe_culprit(Search *search)
{
	const Suspect *culprit = search->culprit;
	Oid caller = search->refresh->caller;

	search->is_gone = true;
	evaluation_end(visit_changes(search, describe_if_culprit));
	if (search->key != NULL &&
		(!search->is_gone || may_read_history(culprit->relid, caller)))
		return psprintf(
			"The cause is row %s of %s, which transaction " UINT64_FORMAT " %s%s%s.",
			search->key, qualified_name(culprit->relid), culprit->xid.value,
			search->is_gone ? "deleted" : "wrote",
			culprit->time != DT_NOEND ? " and committed at " : "",
			culprit->time != DT_NOEND ? timestamptz_to_str(culprit->time) : "");
	if (pg_attribute_aclcheck_all(culprit->relid, caller, ACL_SELECT, ACLMASK_ANY) ==
			ACLCHECK_OK ||
		caller_may_read(search, culprit->relid, NIL))
		return psprintf("The cause is a changed row of %s.",
						qualified_name(culprit->relid));
	return NULL;
}

/* The fewest suspects with which it fails, or 0 if they make no difference. */
static int
bisect(Search *search)
{
	int passes = 0;
	int fails = search->count;

	if (fails == 0)
		return 0;
	search->writes = !fails_with(search, fails);
	if (search->writes && !fails_with(search, fails))
		return 0;
	while (fails - passes > 1)
	{
		int middle = passes + (fails - passes) / 2;

		*(fails_with(search, middle) ? &fails : &passes) = middle;
	}
	return passes == 0 && fails_with(search, 0) ? 0 : fails;
}

/* The server has described a row that breaks a constraint to the owner of its table. */
static void
hide_stored_row(const Search *search, ErrorData *error)
{
	Oid relid;

	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) !=
			ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		error->schema_name == NULL || error->table_name == NULL)
		return;
	relid =
		get_relname_relid(error->table_name, get_namespace_oid(error->schema_name, true));
	if (OidIsValid(relid) &&
		(!caller_may_read(search, relid, NIL) ||
		 check_enable_rls(relid, search->refresh->caller, true) == RLS_ENABLED))
		error->detail = NULL;
}

static void
run_search(void *arg)
{
	Search *search = arg;
	int fails;
	char *cause;

	search->plan = view_plan_literal(search->refresh->view);
	if (search->plan->obstacle != NULL)
		return;
	list_suspects(search);
	if ((fails = bisect(search)) == 0)
		return;

	search->culprit = search->suspects;
	while (search->culprit->rank != fails - 1)
		search->culprit++;
	if ((cause = describe_culprit(search)) == NULL)
		return;
	hide_stored_row(search, search->error);

	/* That has the context of the real refresh. */
	if (same_text(search->error->message, search->original->message) &&
		same_text(search->error->detail, search->original->detail))
		search->error = search->original;
	search->error->detail =
		search->error->detail ? psprintf("%s\n%s", search->error->detail, cause) : cause;
	if (search->error->hint == NULL)
		search->error->hint = pstrdup("Correct the data, and try again.");
	search->is_solved = true;
}

void
rethrow_with_culprit(Refresh *refresh, ErrorData *error)
{
	Search search = {refresh, error, error};
	ErrorData *failure;

	hide_stored_row(&search, error);
	if (refresh->position == NULL || !may_lie_in_rows(error))
		ReThrowError(error);
	failure = attempt_and_undo(run_search, &search);
	if (failure != NULL && failure->sqlerrcode == ERRCODE_QUERY_CANCELED)
	{
		failure->detail =
			psprintf("It was looking for the row behind this error: %s", error->message);
		ReThrowError(failure);
	}
	ReThrowError(search.is_solved ? search.error : error);
}
