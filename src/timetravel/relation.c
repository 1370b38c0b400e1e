/*
 * relation.c
 *		The relation that a row type names, and queries over its present rows.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "compat.h"
#include "timetravel/internal.h"

Relation
relation_of_row_type(Oid type)
{
	Oid relid = get_typ_typrelid(type);
	Relation relation = OidIsValid(relid) ? relation_open(relid, AccessShareLock) : NULL;

	if (relation == NULL || relation->rd_rel->relkind == RELKIND_COMPOSITE_TYPE)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("type %s is not the row type of a table", format_type_be(type)),
				 errhint("Name the table as in NULL::my_table, with its schema if a "
						 "built-in type has the same name.")));
	if (relation->rd_rel->relkind == RELKIND_VIEW)
		ereport(
			ERROR,
			(errcode(ERRCODE_WRONG_OBJECT_TYPE),
			 errmsg("view \"%s\" has no history of its own",
					RelationGetRelationName(relation)),
			 errhint(
				 "After SET protonbase.as_of, a view reads the past of its tables.")));
	return relation;
}

Bitmapset *
relation_columns(Relation relation)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		if (!TupleDescAttr(RelationGetDescr(relation), i)->attisdropped)
			columns = bms_add_member(columns, i + 1);
	return columns;
}

List *
attnum_list(const Bitmapset *columns)
{
	List *attnums = NIL;
	int attnum = -1;

	while ((attnum = bms_next_member(columns, attnum)) >= 0)
		attnums = lappend_int(attnums, attnum);
	return attnums;
}

List *
index_key(Relation relation, Oid indexid)
{
	Relation index = index_open(indexid, AccessShareLock);
	Form_pg_index form = index->rd_index;
	bool usable = form->indisunique && form->indisvalid &&
				  RelationGetIndexPredicate(index) == NIL &&
				  RelationGetIndexExpressions(index) == NIL;
	List *key = NIL;

	for (int i = 0; usable && i < form->indnkeyatts; i++)
	{
		Form_pg_attribute column =
			TupleDescAttr(RelationGetDescr(relation), form->indkey.values[i] - 1);

		/* Keys are compared by the order of their types, so the index must be too. */
		usable = index->rd_opfamily[i] ==
				 lookup_type_cache(column->atttypid, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
		key = lappend_int(key, column->attnum);
	}
	index_close(index, AccessShareLock);
	return usable ? key : NIL;
}

List *
table_key(Relation relation)
{
	Oid identity = RelationGetReplicaIndex(relation); /* also sets rd_pkindex */
	Oid index = OidIsValid(relation->rd_pkindex) ? relation->rd_pkindex : identity;

	return OidIsValid(index) ? index_key(relation, index) : NIL;
}

/* SELECT columns FROM item, where the item is all of the parser's range table. */
Query *
select_query(ParseState *pstate, ParseNamespaceItem *item, const Bitmapset *columns)
{
	Query *query = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);
	int attnum = -1;

	while ((attnum = bms_next_member(columns, attnum)) >= 0)
	{
		ParseNamespaceColumn *column = &item->p_nscolumns[attnum - 1];
		Var *var = makeVar(item->p_rtindex, attnum, column->p_vartype,
						   column->p_vartypmod, column->p_varcollid, 0);

		query->targetList =
			lappend(query->targetList,
					makeTargetEntry((Expr *) var, list_length(query->targetList) + 1,
									NULL, false));
	}
	reference->rtindex = item->p_rtindex;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	compat_take_range_table(query, pstate);
	return query;
}

/* SELECT columns FROM relation, requiring no privilege. */
Query *
relation_query(Relation relation, const Bitmapset *columns, bool with_children)
{
	ParseState *pstate = make_parsestate(NULL);
	ParseNamespaceItem *item = addRangeTableEntryForRelation(
		pstate, relation, AccessShareLock, NULL, with_children, true);
	Query *query = select_query(pstate, item, columns);

	compat_permissions(query, item->p_rte)->requiredPerms = 0;
	return query;
}

/* Plan past all hooks, for inner_start(). */
PlannedStmt *
inner_plan(Query *query)
{
	PlannedStmt *plan = standard_planner(query, NULL, 0, NULL);

	plan->jitFlags = 0;
	return plan;
}

/* Start a plan whose rows we pull one by one, under a snapshot of its own. */
QueryDesc *
inner_start(PlannedStmt *plan, Snapshot snapshot, ParamListInfo params,
			QueryEnvironment *environment)
{
	QueryDesc *query = CreateQueryDesc(plan, "", snapshot, InvalidSnapshot, None_Receiver,
									   params, environment, 0);

	PushActiveSnapshot(query->snapshot);
	standard_ExecutorStart(query, EXEC_FLAG_SKIP_TRIGGERS);
	PopActiveSnapshot();
	return query;
}

/* The next row, or NULL. */
TupleTableSlot *
inner_next(QueryDesc *query)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	TupleTableSlot *row = ExecProcNode(query->planstate);

	MemoryContextSwitchTo(caller);
	return TupIsNull(row) ? NULL : row;
}

/* Start over, with whatever the parameters now hold. */
void
inner_rescan(QueryDesc *query)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);

	ExecReScan(query->planstate);
	MemoryContextSwitchTo(caller);
}

void
inner_end(QueryDesc *query)
{
	standard_ExecutorFinish(query);
	standard_ExecutorEnd(query);
	FreeQueryDesc(query);
}
