/*
 * security.c
 *		Today's privileges and row security, applied to rows of the past.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "timetravel/internal.h"

#define CANDIDATE_NAME "protonbase_candidate"

/* Runs SELECT FROM candidate WHERE policies, over a store of one row. */
struct RowFilter
{
	Tuplestorestate *candidate;
	QueryDesc *query;
};

void
check_may_read_rows(Relation relation)
{
	Oid relid = RelationGetRelid(relation);

	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT, ACLMASK_ALL) !=
			ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(relation->rd_rel->relkind),
					   RelationGetRelationName(relation));
}

/* The conditions that the current user's SELECT would get, over range table entry 1. */
List *
policies_of(Relation relation)
{
	Query *query;

	if (!relation->rd_rel->relrowsecurity)
		return NIL;
	query = linitial(QueryRewrite(relation_query(relation, NULL, true)));
	return linitial_node(RangeTblEntry, query->rtable)->securityQuals;
}

RowFilter *
row_filter_begin(Relation relation)
{
	List *policies = policies_of(relation);
	RowFilter *filter;
	EphemeralNamedRelation named;
	ParseState *pstate;
	Query *query;
	int outer_policy;

	if (policies == NIL)
		return NULL;

	filter = palloc(sizeof(RowFilter));
	filter->candidate = tuplestore_begin_heap(false, false, MAX_KILOBYTES);
	named = palloc0(sizeof(EphemeralNamedRelationData));
	named->md.name = CANDIDATE_NAME;
	named->md.tupdesc = CreateTupleDescCopy(RelationGetDescr(relation));
	named->md.enrtype = ENR_NAMED_TUPLESTORE;
	named->md.enrtuples = 1;
	named->reldata = filter->candidate;

	pstate = make_parsestate(NULL);
	pstate->p_queryEnv = create_queryEnv();
	register_ENR(pstate->p_queryEnv, named);
	query = select_query(
		pstate,
		addRangeTableEntryForENR(pstate, makeRangeVar(NULL, CANDIDATE_NAME, -1), true),
		NULL);
	linitial_node(RangeTblEntry, query->rtable)->securityQuals = policies;
	query->hasSubLinks = checkExprHasSubLink((Node *) policies);

	/* The planner calls stable functions for its estimates. */
	outer_policy = session_enter_policy();
	filter->query =
		inner_start(inner_plan(query), GetActiveSnapshot(), NULL, pstate->p_queryEnv);
	session_leave_policy(outer_policy);
	return filter;
}

bool
row_filter_passes(RowFilter *filter, TupleTableSlot *row)
{
	int outer_policy;
	bool passes;

	if (filter == NULL)
		return true;
	tuplestore_clear(filter->candidate);
	tuplestore_puttupleslot(filter->candidate, row);

	outer_policy = session_enter_policy();
	inner_rescan(filter->query);
	passes = inner_next(filter->query) != NULL;
	session_leave_policy(outer_policy);
	return passes;
}

void
row_filter_end(RowFilter *filter)
{
	if (filter == NULL)
		return;
	inner_end(filter->query);
	tuplestore_end(filter->candidate);
}
