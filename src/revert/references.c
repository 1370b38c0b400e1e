/*
 * references.c
 *		Foreign keys: the order of tables, and actions that would reach other rows.
 *
 * By the time that a key's trigger fires, the job has removed or repointed all referring
 * rows that it means to.  Any that are left are not its to delete or blank.  They may
 * follow a changed value, though: ON UPDATE CASCADE loses nothing.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/extension.h"
#include "revert/internal.h"

typedef struct ForeignKey
{
	FormData_pg_constraint form;
	int ncolumns;
	AttrNumber referring[INDEX_MAX_KEYS];
	int referred[INDEX_MAX_KEYS]; /* positions; 0 for a column with no history */
	Oid equals[INDEX_MAX_KEYS];
} ForeignKey;

/* ---- The order of tables ---- */

static bool
refers_to_another(const Reversal *reversal, const List *reversals)
{
	ListCell *key;
	ListCell *cell;

	foreach(key, RelationGetFKeyList(reversal->relation))
		foreach(cell, reversals)
			if (lfirst(cell) != reversal &&
				lfirst_node(ForeignKeyCacheInfo, key)->confrelid ==
					RelationGetRelid(((Reversal *) lfirst(cell))->relation))
				return true;
	return false;
}

List *
parents_first(const List *reversals)
{
	List *left = list_copy(reversals);
	List *ordered = NIL;

	while (left != NIL)
	{
		int next = list_length(left) - 1;

		while (next > 0 && refers_to_another(list_nth(left, next), left))
			next--;
		ordered = lappend(ordered, list_nth(left, next));
		left = list_delete_nth_cell(left, next);
	}
	return ordered;
}

/* ---- Actions ---- */

static ForeignKey
read_foreign_key(const Reversal *reversal, Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	AttrNumber referred[INDEX_MAX_KEYS];
	ForeignKey key = {0};

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", constraint);
	key.form = *ROW_OF(FormData_pg_constraint, tuple);
	DeconstructFkConstraintRow(tuple, &key.ncolumns, key.referring, referred, key.equals,
							   NULL, NULL, NULL, NULL);
	ReleaseSysCache(tuple);
	for (int i = 0; i < key.ncolumns; i++)
		key.referred[i] = reversal_position(
			reversal, get_attnum(RelationGetRelid(reversal->relation),
								 get_attname(key.form.confrelid, referred[i], false)));
	return key;
}

/* The old rows of those updates that change what the key refers to. */
static Bag *
rows_that_move(const Reversal *reversal, const ForeignKey *key)
{
	BagScan old = bag_scan(reversal->writes.old_rows);
	BagScan new = bag_scan(reversal->writes.new_rows);
	Bag *rows = bag_create(old.bag->pool, reversal->desc);

	while (bag_next(&old) && bag_next(&new))
	{
		bool moves = false;

		for (int i = 0; i < key->ncolumns; i++)
			moves |= key->referred[i] > 0 &&
					 !key_column_matches(reversal->image, key->referred[i] - 1, old.row,
										 new.row);
		if (moves)
			bag_add(rows, old.row);
	}
	return rows;
}

/* A column with no history is taken to match. */
static char *
search_text(const Reversal *reversal, const ForeignKey *key)
{
	StringInfo sql = makeStringInfo();
	Oid table = key->form.conrelid;

	appendStringInfo(sql, "SELECT FROM %s t, " BAG_NAME " d WHERE true",
					 own_rows_of(table));
	for (int i = 0; i < key->ncolumns; i++)
	{
		Form_pg_attribute column;
		char *given;

		if (key->referred[i] == 0)
			continue;
		column = TupleDescAttr(reversal->desc, key->referred[i] - 1);
		given = psprintf("d.c%d", key->referred[i]);
		if (OidIsValid(column->attcollation))
			given = psprintf("(%s COLLATE %s)", given,
							 generate_collation_name(column->attcollation));
		appendStringInfoString(sql, " AND ");
		append_comparison(sql, given, column->atttypid, key->equals[i],
						  psprintf("t.%s", quote_identifier(get_attname(
											   table, key->referring[i], false))),
						  get_atttype(table, key->referring[i]));
	}
	appendStringInfoString(sql, " LIMIT 1");
	return sql->data;
}

/* Search as the key's own action would: as the table's owner, and past its policies. */
static bool
is_referred_to(const Reversal *reversal, const ForeignKey *key, Bag *rows)
{
	Oid user;
	int context;
	bool found;

	if (rows->count == 0)
		return false;
	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(class_of(key->form.conrelid).relowner,
						   context | SECURITY_LOCAL_USERID_CHANGE | SECURITY_NOFORCE_RLS);
	found = statement_run_latest(statement_prepare(search_text(reversal, key), rows)) > 0;
	SetUserIdAndSecContext(user, context);
	return found;
}

static void
check_trigger(const Reversal *reversal, const Trigger *trigger, bool of_partition)
{
	bool on_delete = trigger->tgfoid == F_RI_FKEY_CASCADE_DEL ||
					 trigger->tgfoid == F_RI_FKEY_SETNULL_DEL ||
					 trigger->tgfoid == F_RI_FKEY_SETDEFAULT_DEL;
	ForeignKey key;

	if (!on_delete && trigger->tgfoid != F_RI_FKEY_SETNULL_UPD &&
		trigger->tgfoid != F_RI_FKEY_SETDEFAULT_UPD)
		return;
	key = read_foreign_key(reversal, trigger->tgconstraint);

	/* The table above has the same key. */
	if (of_partition && OidIsValid(key.form.conparentid))
		return;
	if (is_referred_to(reversal, &key,
					   on_delete ? reversal->writes.deletes :
								   rows_that_move(reversal, &key)))
		ereport(
			ERROR,
			(errcode(ERRCODE_FOREIGN_KEY_VIOLATION),
			 errmsg("putting back the rows of \"%s\" would %s other rows of \"%s\"",
					reversal_name(reversal),
					trigger->tgfoid == F_RI_FKEY_CASCADE_DEL ? "delete" : "change",
					get_rel_name(key.form.conrelid)),
			 errdetail("They refer to it through foreign key \"%s\", and are not among "
					   "the rows to be put back.",
					   NameStr(key.form.conname)),
			 errhint("Restore both tables together, or first undo or delete the rows "
					 "that refer to it.")));
}

void
check_no_cascade(const Reversal *reversal)
{
	Oid relid = RelationGetRelid(reversal->relation);
	ListCell *cell;

	if (reversal->writes.deletes->count == 0 && reversal->writes.old_rows->count == 0)
		return;
	foreach(cell, hierarchy_members(relid, AccessShareLock))
	{
		Relation member = table_open(lfirst_oid(cell), NoLock);
		TriggerDesc *triggers = CopyTriggerDesc(member->trigdesc);

		table_close(member, NoLock);
		for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
			check_trigger(reversal, &triggers->triggers[i], lfirst_oid(cell) != relid);
	}
}
