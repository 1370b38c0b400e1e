/*
 * causes.c
 *		The reasons why a query cannot be maintained.
 *
 * A refusal names them all, so that the user need not find them one by one.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "nodes/value.h"

#include "delta/compile/causes.h"

void
causes_add(Causes *causes, const char *obstacle, const char *remedy)
{
	char *text = causes->place ? psprintf("%s, in %s", obstacle, causes->place) :
								 pstrdup(obstacle);

	causes->obstacles = list_append_unique(causes->obstacles, makeString(text));
	causes->remedies = list_append_unique(
		causes->remedies, makeString(pstrdup(remedy ? remedy : "Change the query")));
}

const char *
causes_obstacle(const Causes *causes)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, causes->obstacles)
		appendStringInfo(&text, "%s%s", text.len > 0 ? "; " : "", strVal(lfirst(cell)));
	return causes->obstacles != NIL ? text.data : NULL;
}

const char *
causes_remedy(const Causes *causes)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, causes->remedies)
	{
		const char *remedy = strVal(lfirst(cell));

		if (text.len == 0)
			appendStringInfoString(&text, remedy);
		else
			appendStringInfo(&text, " and %c%s", pg_ascii_tolower(remedy[0]), remedy + 1);
	}
	return causes->remedies != NIL ? text.data : NULL;
}
