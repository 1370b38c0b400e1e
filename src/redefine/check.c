/*
 * check.c
 *		What replace_query() refuses, before it has computed anything.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "redefine/internal.h"
#include "sink/sink.h"

/* Does a stored query read the view, through any views and functions? */
static bool
leads_to(Oid class, Oid object, Oid view, List **seen)
{
	ListCell *cell;

	check_stack_depth();
	if (list_member_oid(*seen, object))
		return false;
	*seen = lappend_oid(*seen, object);
	foreach(cell, dependencies_of(class, object))
	{
		Form_pg_depend entry = lfirst(cell);
		Oid relid =
			entry->refclassid == RelationRelationId ? entry->refobjid :
			entry->refclassid == TypeRelationId		? get_typ_typrelid(entry->refobjid) :
													  InvalidOid;
		char relkind = get_rel_relkind(relid);

		if (relid == view ||
			((relkind == RELKIND_VIEW || relkind == RELKIND_MATVIEW) &&
			 leads_to(RewriteRelationId, view_rule(relid), view, seen)) ||
			(entry->refclassid == ProcedureRelationId &&
			 leads_to(ProcedureRelationId, entry->refobjid, view, seen)))
			return true;
	}
	return false;
}

static void
check_no_cycle(const Twin *twin)
{
	List *seen = NIL;

	if (leads_to(RewriteRelationId, view_rule(twin->relid), twin->view, &seen))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_RECURSION),
				 errmsg("materialized view \"%s\" would read itself",
						get_rel_name(twin->view)),
				 errdetail("The new query reads it, or something that depends on it."),
				 errhint("Read the tables under it instead.")));
}

static void
check_order(const Twin *twin)
{
	AttrNumber next = 1;

	for (int i = 0; i < twin->before->natts; i++)
		if (twin->targets[i] != 0 && twin->targets[i] != next++)
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				 errmsg("cannot put column \"%s\" before column \"%s\" of materialized "
						"view \"%s\"",
						NameStr(TupleDescAttr(twin->after, next - 2)->attname),
						NameStr(TupleDescAttr(twin->before, i)->attname),
						get_rel_name(twin->view)),
				 errdetail("Columns are matched by name, and keep their order."),
				 errhint("Put new columns last.  To rename one, use ALTER MATERIALIZED "
						 "VIEW ... RENAME COLUMN.")));
}

/* Its history must be given the new type, and mean what it did. */
static void
check_type(const Twin *twin, Form_pg_attribute before, Form_pg_attribute after)
{
	if (!can_coerce_type(1, &before->atttypid, &after->atttypid, COERCION_IMPLICIT))
		ereport(
			ERROR,
			(errcode(ERRCODE_DATATYPE_MISMATCH),
			 errmsg(
				 "cannot change column \"%s\" of materialized view \"%s\" from type %s "
				 "to type %s",
				 NameStr(before->attname), get_rel_name(twin->view),
				 format_type_be(before->atttypid), format_type_be(after->atttypid)),
			 errdetail("A column can only take a type to which its own has an implicit "
					   "cast."),
			 errhint("Cast it to its present type, or add it under another name.")));
}

static bool
reads_column(const FormData_pg_depend *reference, Oid view, int attnum)
{
	Oid reader = referring_view(reference);

	if (reference->classid == RelationRelationId && is_locator(reference->objid))
		return false;
	return reference->refobjsubid == attnum ||
		   (OidIsValid(reader) && reader != view &&
			view_reads_whole_row(reader, get_rel_type_id(view)));
}

static void
check_unread(const Twin *twin, int attnum)
{
	List *readers = NIL;
	StringInfoData names;
	ListCell *cell;

	foreach(cell, references_to_view(twin->view))
		if (reads_column(ROW_OF(FormData_pg_depend, lfirst(cell)), twin->view, attnum))
			readers = list_append_unique(
				readers,
				makeString(describe_referrer(ROW_OF(FormData_pg_depend, lfirst(cell)))));
	if (readers == NIL)
		return;
	initStringInfo(&names);
	foreach(cell, readers)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", strVal(lfirst(cell)));
	ereport(
		ERROR,
		(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
		 errmsg(
			 "cannot remove column \"%s\" from materialized view \"%s\", because it is "
			 "used by %s",
			 NameStr(TupleDescAttr(twin->before, attnum - 1)->attname),
			 get_rel_name(twin->view), names.data),
		 errhint("Keep a column of that name in the query, or first change or drop what "
				 "uses it.")));
}

static void
check_not_in_sinks(const Twin *twin, const char *column)
{
	ListCell *cell;

	foreach(cell, sinks_of(twin->view))
		if (get_attnum(lfirst_oid(cell), column) != InvalidAttrNumber)
			ereport(
				ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg(
					 "cannot remove column \"%s\" from materialized view \"%s\", because "
					 "it is used by sink \"%s\"",
					 column, get_rel_name(twin->view), get_rel_name(lfirst_oid(cell))),
				 errhint("Drop the column from that table first.")));
}

void
check_lost_columns(const Twin *twin)
{
	for (int attnum = -1; (attnum = bms_next_member(twin->lost, attnum)) >= 0;)
	{
		check_unread(twin, attnum);
		check_not_in_sinks(twin,
						   NameStr(TupleDescAttr(twin->before, attnum - 1)->attname));
	}
	if (twin->lost != NULL || twin->retyped != NULL)
		check_readers_can_follow(twin);
}

void
check_replacement(const Twin *twin)
{
	check_no_cycle(twin);
	check_order(twin);
	for (int attnum = -1; (attnum = bms_next_member(twin->retyped, attnum)) >= 0;)
		check_type(twin, TupleDescAttr(twin->before, attnum - 1),
				   TupleDescAttr(twin->after, twin->targets[attnum - 1] - 1));
	check_lost_columns(twin);
}
