/*
 * path.c
 *		Planning a scan of the past, for an entry that prepare.c has marked.
 *
 * The scan holds an inner plan over the table's present rows, to which it
 * passes the conditions that an index could serve; their values become that
 * plan's parameters.  It then checks every condition itself, on the rows of
 * the past alone, so none can fail on a row that did not exist at the time.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_statistic.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "compat.h"
#include "timetravel/internal.h"

/* The instant is unknown while planning, so we guess how much has changed since. */
#define CHANGED_FRACTION 0.01

static set_rel_pathlist_hook_type next_pathlist_hook;
static get_relation_stats_hook_type next_stats_hook;

static Plan *create_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path,
						 List *tlist, List *clauses, List *children);

static const CustomPathMethods path_methods = {.CustomName = PAST_SCAN_NAME,
											   .PlanCustomPath = create_scan};

/* ---- Describing the table ---- */

/* The plan cache does not know that NULL::t depends on t, so tell it to parse again. */
static void
report_stale_query(Relation relation)
{
	ResetPlanCache();
	ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("a column of \"%s\" has changed since the query was parsed",
						   RelationGetRelationName(relation)),
					errhint("Run the statement again.")));
}

/* The columns that expressions read. */
static Bitmapset *
columns_read(Relation relation, Index rtindex, List *expressions)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) expressions, PVC_RECURSE_PLACEHOLDERS))
	{
		Var *var = lfirst(cell);

		if (var->varno != rtindex)
			continue;
		if (var->varattno == InvalidAttrNumber)
			columns = bms_join(columns, relation_columns(relation));
		else if (TupleDescAttr(RelationGetDescr(relation), var->varattno - 1)->atttypid ==
				 var->vartype)
			columns = bms_add_member(columns, var->varattno);
		else
			report_stale_query(relation);
	}
	return columns;
}

static void
find_indexed(PastTable *table)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table->relation))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		for (int i = 0; i < index->rd_index->indnkeyatts; i++)
			table->indexed_columns =
				bms_add_member(table->indexed_columns, index->rd_index->indkey.values[i]);
		if (index->rd_index->indisvalid && RelationGetIndexPredicate(index) == NIL)
			table->indexed_expressions = list_concat(table->indexed_expressions,
													 RelationGetIndexExpressions(index));
		index_close(index, NoLock);
	}
	table->indexed_columns = bms_del_member(table->indexed_columns, InvalidAttrNumber);
	ChangeVarNodes((Node *) table->indexed_expressions, 1, table->rel->relid, 0);
}

static double
count_rows(PastTable *table)
{
	BlockNumber pages;
	double rows;
	double all_visible;

	if (table->relation->rd_rel->relhassubclass)
		return inner_plan(relation_query(table->relation, NULL, true))
			->planTree->plan_rows;
	estimate_rel_size(table->relation, NULL, &pages, &rows, &all_visible);
	return rows;
}

/* ---- Paths ---- */

/* Where every row is read, it is quicker to fetch a key than to hash other columns. */
static Bitmapset *
with_key(Relation relation, const Bitmapset *columns)
{
	Bitmapset *result = bms_copy(columns);
	ListCell *cell;

	foreach(cell, columns ? table_key(relation) : NIL)
		result = bms_add_member(result, lfirst_int(cell));
	return result;
}

/* Would SELECT * hand out the stored tuples, with no work for each column? */
static bool
stores_whole_rows(Relation relation)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		if (TupleDescAttr(RelationGetDescr(relation), i)->attisdropped ||
			compat_is_virtual(TupleDescAttr(RelationGetDescr(relation), i)))
			return false;
	return !relation->rd_rel->relhassubclass;
}

/* A scan that takes values from the relations in "outer". */
static void
add_scan_path(PastTable *table, Relids outer)
{
	RelOptInfo *rel = table->rel;
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;
	Bitmapset *columns = table->columns;
	Query *query;
	double changes = rel->tuples * CHANGED_FRACTION;
	List *restrictions = rel->baserestrictinfo;
	List *values = NIL;
	List *conditions;
	List *key;
	PlannedStmt *present;
	QualCost filter;

	path->param_info = get_baserel_parampathinfo(table->root, rel, outer);
	if (path->param_info)
		restrictions = list_concat_copy(restrictions, path->param_info->ppi_clauses);
	conditions = inner_conditions(table, restrictions, &values);
	key = copyObject(key_operands(table->relation, conditions));
	if (conditions == NIL)
		columns = with_key(table->relation, columns);
	query = relation_query(table->relation,
						   conditions == NIL && stores_whole_rows(table->relation) ?
							   relation_columns(table->relation) :
							   columns,
						   table->with_children);
	query->jointree->quals = conditions ? (Node *) make_ands_explicit(conditions) : NULL;
	present = inner_plan(query);

	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->rows =
		clamp_row_est(Min(path->param_info ? path->param_info->ppi_rows : rel->rows,
						  present->planTree->plan_rows));
	if (key)
		changes = 1 + present->planTree->plan_rows * CHANGED_FRACTION;
	cost_qual_eval(&filter, restrictions, table->root);
	path->startup_cost = present->planTree->startup_cost + changes * cpu_tuple_cost;
	path->total_cost =
		present->planTree->total_cost + changes * cpu_tuple_cost +
		(present->planTree->plan_rows + changes) * (cpu_operator_cost + filter.per_tuple);

	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->methods = &path_methods;
	custom->custom_private =
		list_make2(list_make5(present, table->members, attnum_list(columns), key,
							  makeBoolean(table->instant != NULL)),
				   table->instant ? lappend(values, table->instant) : values);
	add_path(rel, path);
}

static bool
is_indexed_column(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
				  EquivalenceMember *member, void *attnum)
{
	Var *var = (Var *) without_relabeling((Node *) member->em_expr);

	return IsA(var, Var) && var->varno == rel->relid && var->varattno == *(int *) attnum;
}

/* One path for each set of relations that an indexed column is joined to. */
static void
add_join_paths(PastTable *table)
{
	RelOptInfo *rel = table->rel;
	List *joins = list_copy(rel->joininfo);
	int attnum = -1;
	ListCell *cell;

	while (rel->has_eclass_joins &&
		   (attnum = bms_next_member(table->indexed_columns, attnum)) > 0)
		joins = list_concat(joins, generate_implied_equalities_for_column(
									   table->root, rel, is_indexed_column, &attnum,
									   rel->lateral_referencers));
	foreach(cell, joins)
	{
		RestrictInfo *join = lfirst(cell);
		Relids outer = bms_del_member(bms_union(join->clause_relids, rel->lateral_relids),
									  rel->relid);

		if (join_clause_is_movable_to(join, rel) && !bms_is_empty(outer) &&
			find_param_path_info(rel, outer) == NULL &&
			bms_overlap(table->indexed_columns, columns_read(table->relation, rel->relid,
															 list_make1(join->clause))))
			add_scan_path(table, outer);
	}
}

static void
replace_paths(PastTable *table)
{
	RelOptInfo *rel = table->rel;

	table->columns =
		columns_read(table->relation, rel->relid,
					 list_concat(extract_actual_clauses(rel->baserestrictinfo, false),
								 rel->reltarget->exprs));
	find_indexed(table);
	rel->tuples = count_rows(table);
	set_baserel_size_estimates(table->root, rel);

	rel->pathlist = rel->ppilist = NIL;
	add_scan_path(table, rel->lateral_relids);
	if (bms_is_empty(rel->lateral_relids))
		rel->rows = ((Path *) linitial(rel->pathlist))->rows;
	add_join_paths(table);
}

static void
set_paths(PlannerInfo *root, RelOptInfo *rel, Index rtindex, RangeTblEntry *rte)
{
	FuncExpr *call;
	PastSource source = IS_DUMMY_REL(rel) ? SOURCE_NONE : past_source(rte, &call);

	if (source != SOURCE_NONE)
	{
		PastTable table = {.root = root, .rel = rel, .with_children = true};

		table.relation = relation_of_row_type(call->funcresulttype);
		table.members = inner_members(table.relation);
		if (source == SOURCE_SESSION)
			table.with_children =
				DatumGetBool(lsecond_node(Const, call->args)->constvalue);
		else
			table.instant = lsecond(call->args);

		/* A call from an inlined function lacks its policies: leave it a call. */
		if (source != SOURCE_UNPREPARED || !table.relation->rd_rel->relrowsecurity)
			replace_paths(&table);
		relation_close(table.relation, NoLock);
	}
	if (next_pathlist_hook)
		next_pathlist_hook(root, rel, rtindex, rte);
}

/* Estimate with today's statistics, which only leakproof operators may see. */
static bool
get_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
			   VariableStatData *statistics)
{
	FuncExpr *call;
	Oid relid;

	if (past_source(rte, &call) == SOURCE_NONE)
		return next_stats_hook && next_stats_hook(root, rte, attnum, statistics);
	relid = get_typ_typrelid(call->funcresulttype);
	if (OidIsValid(relid) && get_atttype(relid, attnum) == statistics->atttype)
		statistics->statsTuple =
			SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(relid), Int16GetDatum(attnum),
							BoolGetDatum(has_subclass(relid)));
	statistics->freefunc = ReleaseSysCache;
	statistics->acl_ok = false;
	return true;
}

/* ---- Plans ---- */

/* The columns that the query reads, apart from its policies, as in selectedCols. */
static Bitmapset *
selected_columns(RelOptInfo *rel, RangeTblEntry *marked)
{
	List *conditions = extract_actual_clauses(rel->baserestrictinfo, false);
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, marked->securityQuals)
		conditions = list_difference(conditions, lfirst(cell));
	pull_varattnos((Node *) list_concat(conditions, rel->reltarget->exprs), rel->relid,
				   &columns);
	return columns;
}

/*
 * Put the table in place of the marked entry, and its partitions after it, so
 * that the executor opens, locks and checks them as for any scan.
 */
static void
enter_tables(PlannerInfo *root, RelOptInfo *rel, PlannedStmt *present,
			 bool check_privileges)
{
	RangeTblEntry *marked = planner_rt_fetch(rel->relid, root);
	RangeTblEntry *table = copyObject(linitial_node(RangeTblEntry, present->rtable));
	ListCell *cell;

	table->alias = marked->alias;
	table->eref = marked->eref;
	compat_drop_permissions(table);
	if (check_privileges)
	{
		compat_add_permissions(root->parse, table)->requiredPerms = ACL_SELECT;
		compat_permissions(root->parse, table)->selectedCols =
			selected_columns(rel, marked);
	}
	lfirst(list_nth_cell(root->parse->rtable, rel->relid - 1)) = table;

	for_each_from(cell, present->rtable, 1)
	{
		RangeTblEntry *child = copyObject(lfirst(cell));

		compat_drop_permissions(child);
		root->parse->rtable = lappend(root->parse->rtable, child);
	}
}

static Plan *
create_scan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
			List *clauses, List *children)
{
	CustomScan *scan = makeNode(CustomScan);
	List *fields = linitial(path->custom_private);

	enter_tables(root, rel, list_nth(fields, SCAN_PRESENT),
				 boolVal(list_nth(fields, SCAN_HAS_INSTANT)));

	scan->scan.scanrelid = rel->relid;
	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = extract_actual_clauses(clauses, false);
	scan->flags = path->flags;
	scan->methods = &past_scan_methods;
	scan->custom_private = fields;
	scan->custom_exprs = lsecond(path->custom_private);
	return &scan->scan.plan;
}

void
path_init(void)
{
	next_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = set_paths;
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = get_statistics;
}
