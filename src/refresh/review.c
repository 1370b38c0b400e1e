/*
 * review.c
 *		Keeping on-commit views current through DDL that writes no change log.
 *
 * A view cannot watch an unlogged table, or one on which its owner lacks TRIGGER, so no
 * writer will tell it when that obstacle goes.  Nor does any log show that a function has
 * been replaced.  After a statement that may have done either, we ask each view's plan.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "refresh/pipeline.h"

void
on_commit_review(bool definitions)
{
	ListCell *cell;

	foreach(cell, watchers_members())
	{
		Oid view = lfirst_oid(cell);
		ViewState *state = view_state_fetch(view, NULL);
		Outlook outlook;

		if (state == NULL || !view_is_ready(view) ||
			(state->obstacle == NULL && !definitions))
			continue;
		outlook = view_outlook(state, definitions ? DEPTH_ENVIRONMENT : DEPTH_PLAN);
		if (outlook.may_run && outlook.lacks_inputs)
			on_commit_reconsider(view);

		/* One that is recomputed, and does not watch for itself, is not ours to refresh.
		 */
		if (outlook.may_run && (outlook.lacks_inputs ||
								(outlook.is_redefined && reader_inputs(view) != NIL)))
			on_commit_request_view(view);
	}
}

static bool
may_redefine(const Node *stmt)
{
	switch (nodeTag(stmt))
	{
		case T_CreateFunctionStmt:
			return ((const CreateFunctionStmt *) stmt)->replace;
		case T_DefineStmt:
			return ((const DefineStmt *) stmt)->replace;
		case T_AlterTableStmt:
			return ((const AlterTableStmt *) stmt)->objtype != OBJECT_INDEX;
		case T_AlterEnumStmt:
		case T_AlterFunctionStmt:
		case T_AlterTSConfigurationStmt:
		case T_AlterTSDictionaryStmt:
		case T_RenameStmt:
			return true;
		default:
			return false;
	}
}

static bool
may_remove_obstacle(const Node *stmt)
{
	switch (nodeTag(stmt))
	{
		case T_AlterOwnerStmt:
		case T_AlterRoleStmt:
		case T_DropOwnedStmt:
		case T_DropStmt:
		case T_GrantRoleStmt:
		case T_GrantStmt:
		case T_ReassignOwnedStmt:
			return true;
		default:
			return false;
	}
}

void
on_commit_after_statement(const Node *stmt)
{
	if (!(may_redefine(stmt) || may_remove_obstacle(stmt)) || IsBinaryUpgrade ||
		XactReadOnly || InSecurityRestrictedOperation())
		return;
	CommandCounterIncrement();
	if (watchers_members() == NIL)
		return;

	/* DROP INDEX CONCURRENTLY ends with no snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	on_commit_review(may_redefine(stmt));
	PopActiveSnapshot();
}
