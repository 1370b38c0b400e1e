/*
 * condition.h
 *		Conditions that users give as text.
 */
#ifndef PROTONBASE_CONDITION_H
#define PROTONBASE_CONDITION_H

#include "nodes/nodes.h"

/*
 * The raw expression that the text consists of, or NULL if it is anything more or less.
 * The text itself must never become part of a statement.
 */
extern Node *lone_expression(const char *text);

/* The same for an argument named "condition", with an error in place of NULL. */
extern Node *condition_parse(const char *text);

#endif
