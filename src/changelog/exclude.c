/*
 * exclude.c
 *		Which columns each relation keeps out of history.
 *
 * What the options come to is recorded, so that readers need not look at the tables
 * above, and so that a column which is excluded no longer is noticed: the log has nulls
 * for it, which the present rows would not match.  Columns are recorded by name, because
 * replace_query() gives a view's columns other numbers.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_index.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "catalog/names.h"
#include "changelog/exclude.h"
#include "changelog/scrub.h"

#define EXCLUSIONS catalog_relation("exclusions")

enum
{
	EXCLUSION_RELID,
	EXCLUSION_SCRUBBED,
	EXCLUSION_NAMES,
	EXCLUSION_COLUMNS
};

typedef struct Exclusion
{
	List *names; /* NIL if the relation has no row */
	TimestampTz scrubbed_until;
} Exclusion;

static Bitmapset *(*inherited_by_view)(Oid view);
static void (*pass_up_to_views)(Oid relid);

/* ---- The record ---- */

static Exclusion
fetch_exclusion(Oid relid)
{
	HeapTuple row = catalog_is_current() ? catalog_fetch(EXCLUSIONS, relid, NULL) : NULL;
	Datum values[EXCLUSION_COLUMNS];
	bool nulls[EXCLUSION_COLUMNS];

	if (row == NULL)
		return (Exclusion){NIL, DT_NOBEGIN};
	catalog_deform(row, values, nulls);
	return (Exclusion){names_parse(TextDatumGetCString(values[EXCLUSION_NAMES])),
					   DatumGetTimestampTz(values[EXCLUSION_SCRUBBED])};
}

/* The caller has locked out pruning. */
static void
store_exclusion(Oid relid, Exclusion exclusion)
{
	HeapTuple old = catalog_fetch(EXCLUSIONS, relid, NULL);
	Datum values[] = {ObjectIdGetDatum(relid),
					  TimestampTzGetDatum(exclusion.scrubbed_until),
					  CStringGetTextDatum(names_spell(exclusion.names))};

	if (exclusion.names != NIL)
		catalog_put(EXCLUSIONS, old, values, NULL);
	else
		catalog_delete(old);
	CommandCounterIncrement();
}

static Bitmapset *
columns_named(Oid relid, const List *names)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, names)
		if (get_attnum(relid, strVal(lfirst(cell))) > 0)
			columns = bms_add_member(columns, get_attnum(relid, strVal(lfirst(cell))));
	return columns;
}

Bitmapset *
history_excluded(Oid relid)
{
	return columns_named(relid, fetch_exclusion(relid).names);
}

Bitmapset *
history_columns(Relation relation)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		if (!TupleDescAttr(RelationGetDescr(relation), i)->attisdropped)
			columns = bms_add_member(columns, i + 1);
	return bms_del_members(columns, history_excluded(RelationGetRelid(relation)));
}

bool
reads_excluded(Node *expression, Index varno, const Bitmapset *excluded)
{
	ListCell *cell;

	foreach(cell, bms_is_empty(excluded) ? NIL : pull_vars_of_level(expression, 0))
	{
		Var *var = lfirst(cell);

		if (IsA(var, Var) && var->varno == varno && var->varattno >= 0 &&
			(var->varattno == InvalidAttrNumber ||
			 bms_is_member(var->varattno, excluded)))
			return true;
	}
	return false;
}

void
exclusion_scrub(Oid relid)
{
	Exclusion exclusion = fetch_exclusion(relid);
	TimestampTz before = exclusion.scrubbed_until;

	if (exclusion.names == NIL)
		return;
	exclusion.scrubbed_until =
		log_scrub(relid, columns_named(relid, exclusion.names), before);
	if (exclusion.scrubbed_until != before)
		store_exclusion(relid, exclusion);
}

/* ---- Following DDL ---- */

void
exclusion_register_views(Bitmapset *(*inherited)(Oid view), void (*pass_up)(Oid relid))
{
	inherited_by_view = inherited;
	pass_up_to_views = pass_up;
}

void
exclusion_check_names(Oid relid, int level)
{
	ListCell *cell;

	foreach(cell, options_of(relid).history_exclude)
		if (get_attnum(relid, strVal(lfirst(cell))) <= 0)
			ereport(
				level,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("column \"%s\" in " EXCLUDE_OPTION " is not a column of \"%s\"",
						strVal(lfirst(cell)), get_rel_name(relid)),
				 errhint(
					 "Write a list as '\"Pin\", photo', with double quotes inside the single ones for a name that has capitals.")));
}

static List *
add_generated_columns(List *names, Relation relation)
{
	Bitmapset *named = columns_named(RelationGetRelid(relation), names);

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (column->attgenerated && !column->attisdropped &&
			reads_excluded(build_column_default(relation, i + 1), 1, named))
			names =
				list_append_unique(names, makeString(pstrdup(NameStr(column->attname))));
	}
	return names;
}

/* The names that the options of the relation, and of those above it, come to. */
static List *
names_in_force(Oid relid)
{
	Bitmapset *inherited = inherited_by_view(relid);
	List *names = NIL;
	Relation relation;
	ListCell *cell;

	foreach(cell, hierarchy_above(relid))
		names = list_concat_unique(names, options_of(lfirst_oid(cell)).history_exclude);
	for (int attnum = -1; (attnum = bms_next_member(inherited, attnum)) >= 0;)
		names = list_append_unique(
			names, makeString(get_attname(relid, (AttrNumber) attnum, false)));
	if (names == NIL || (relation = try_table_open(relid, AccessShareLock)) == NULL)
		return NIL;
	names = add_generated_columns(names, relation);
	table_close(relation, NoLock);
	return names;
}

/* Rows of the past are found, and put back, by their key. */
static void
check_key_is_kept(Oid relid, const Bitmapset *excluded)
{
	ListCell *cell;

	foreach(cell, catalog_lookup(IndexRelationId, IndexIndrelidIndexId,
								 Anum_pg_index_indrelid, relid, NULL))
	{
		Form_pg_index index = ROW_OF(FormData_pg_index, lfirst(cell));

		for (int i = 0; index->indisprimary && i < index->indnkeyatts; i++)
			if (bms_is_member(index->indkey.values[i], excluded))
				ereport(ERROR,
						(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
						 errmsg("column \"%s\" of \"%s\" cannot be both in the primary "
								"key and excluded from history",
								get_attname(relid, index->indkey.values[i], false),
								get_rel_name(relid)),
						 errhint("Take it out of " EXCLUDE_OPTION
								 ", or give the table another key.")));
	}
}

static void
end_history_without(Oid relid, AttrNumber attnum)
{
	char *cause = psprintf("column \"%s\" was taken out of " EXCLUDE_OPTION,
						   get_attname(relid, attnum, false));

	log_end_history(relid);
	cause_record(relid, relid, cause);
	ereport(WARNING, (errmsg("the history of \"%s\" begins again, because %s",
							 get_rel_name(relid), cause),
					  errdetail("Its past has no values for that column. Views and "
								"streams carry on.")));
}

/* Wait out all who read or write the relation by its former columns, and tell the rest.
 */
static void
change_exclusion(Oid relid, List *names)
{
	List *members = hierarchy_members(relid, AccessExclusiveLock);
	ListCell *cell;

	log_lock(relid, LOG_LOCK_HOLD, ExclusiveLock);
	store_exclusion(relid, (Exclusion){names, DT_NOBEGIN});
	foreach(cell, members)
		CacheInvalidateRelcacheByRelid(lfirst_oid(cell));
	CommandCounterIncrement();
}

/* A column has been renamed, and exclusion_rename_column() has yet to hear of it. */
static bool
names_former_column(Oid relid, const List *names)
{
	return bms_num_members(columns_named(relid, names)) < list_length(names);
}

bool
exclusion_lags(Oid relid)
{
	return names_former_column(relid, fetch_exclusion(relid).names);
}

void
exclusion_follow(Oid relid)
{
	List *before = fetch_exclusion(relid).names;
	List *after = catalog_is_current() ? names_in_force(relid) : NIL;
	Bitmapset *included;

	/* What is generated from that column stays excluded meanwhile. */
	if (names_former_column(relid, list_intersection(before, after)))
		after = list_union(before, after);
	included = columns_named(relid, list_difference(before, after));
	if (after != NIL)
		check_key_is_kept(relid, columns_named(relid, after));
	if (equal(before, after))
		return;
	change_exclusion(relid, after);
	if (!bms_is_empty(included) && log_of(relid).active)
		end_history_without(relid, (AttrNumber) bms_next_member(included, -1));

	/* The log may have left out what was excluded, and may leave out what now is. */
	if (OidIsValid(log_of(relid).table))
		track_as_needed(relid);
	pass_up_to_views(relid);
}

static List *
renamed(const List *names, String *from, const char *to)
{
	List *result = list_delete(list_copy(names), from);

	return to ? list_append_unique(result, makeString(pstrdup(to))) : result;
}

static void
rename_in_option(Oid relid, String *from, const char *to)
{
	List *names = renamed(options_of(relid).history_exclude, from, to);
	List *options = NIL;
	ListCell *cell;

	foreach(cell, options_stored(relid))
		if (strcmp(lfirst_node(DefElem, cell)->defname, EXCLUDE_OPTION) != 0)
			options = lappend(options, lfirst(cell));
	if (names != NIL)
		options =
			lappend(options, makeDefElem(EXCLUDE_OPTION,
										 (Node *) makeString(names_spell(names)), -1));
	options_store(relid, options);
}

void
exclusion_rename_column(Oid relid, const char *from, const char *to)
{
	String *name = makeString(pstrdup(from));
	List *members = hierarchy_members(relid, NoLock);
	ListCell *cell;

	foreach(cell, members)
	{
		Oid member = lfirst_oid(cell);
		Exclusion exclusion = fetch_exclusion(member);

		if (!list_member(exclusion.names, name))
			continue;

		/* A child keeps a dropped column that is also its own, and goes on excluding it.
		 */
		if (get_attnum(member, from) > 0)
			rename_in_option(member, name, from);
		else
		{
			if (list_member(options_of(member).history_exclude, name))
				rename_in_option(member, name, to);
			change_exclusion(member, renamed(exclusion.names, name, to));
		}
	}
	foreach(cell, members)
		exclusion_follow(lfirst_oid(cell));
}
