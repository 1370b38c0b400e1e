/*
 * condition.c
 *		Parsing a user's text as one expression, and as nothing else.
 */
#include "postgres.h"

#include "nodes/parsenodes.h"
#include "parser/parser.h"

#include "catalog/argument.h"
#include "catalog/condition.h"

/* The grammar allows it only in a select list, and analysis relies on that. */
static bool
is_bare_star(const Node *node)
{
	return IsA(node, ColumnRef) &&
		   IsA(linitial(((const ColumnRef *) node)->fields), A_Star);
}

/* This mode of the parser takes all that can follow SELECT. */
Node *
lone_expression(const char *text)
{
	List *statements = raw_parser(text, RAW_PARSE_PLPGSQL_EXPR);
	SelectStmt *select = (SelectStmt *) linitial_node(RawStmt, statements)->stmt;
	SelectStmt *bare = makeNode(SelectStmt);

	bare->targetList = select->targetList;
	bare->limitOption = select->limitOption;
	if (list_length(select->targetList) != 1 || !equal(select, bare) ||
		linitial_node(ResTarget, select->targetList)->name != NULL ||
		is_bare_star(linitial_node(ResTarget, select->targetList)->val))
		return NULL;
	return linitial_node(ResTarget, select->targetList)->val;
}

static void
explain_syntax(void *text)
{
	point_into_argument(text);
	errhint("Give what would follow WHERE, such as 'id = 7'.");
}

Node *
condition_parse(const char *text)
{
	ErrorContextCallback context = {error_context_stack, explain_syntax, (void *) text};
	Node *expression;

	error_context_stack = &context;
	expression = lone_expression(text);
	if (expression == NULL)
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
						errmsg("the condition is not a single expression")));
	error_context_stack = context.previous;
	return expression;
}
