/*
 * names.c
 *		Lists of column names, as the value of an option.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "nodes/value.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "catalog/names.h"

/* A copy of the text without the brackets or quotes around all of it. */
static char *
unwrapped(const char *text)
{
	static const char *const pairs[] = {"{}", "()", "[]", "''"};
	size_t length;

	while (scanner_isspace(*text))
		text++;
	for (length = strlen(text); length > 0 && scanner_isspace(text[length - 1]);)
		length--;
	for (size_t i = 0; i < lengthof(pairs) && length >= 2; i++)
		if (text[0] == pairs[i][0] && text[length - 1] == pairs[i][1])
		{
			StringInfoData inner;

			initStringInfo(&inner);
			for (size_t at = 1; at < length - 1; at++)
			{
				appendStringInfoChar(&inner, text[at]);
				at += text[0] == '\'' && text[at] == '\'' && text[at + 1] == '\'';
			}
			return inner.data;
		}
	return pstrdup(text);
}

List *
names_parse(const char *text)
{
	List *names = NIL;
	List *words;
	ListCell *cell;

	if (!SplitIdentifierString(unwrapped(text), ',', &words))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid list of columns: \"%s\"", text),
				 errhint("Separate the names by commas, as in 'password, photo'.")));
	foreach(cell, words)
		names = list_append_unique(names, makeString(lfirst(cell)));
	return names;
}

char *
names_spell(const List *names)
{
	StringInfoData text;
	ListCell *cell;

	if (list_length(names) == 1 && quote_identifier(strVal(linitial(names)))[0] != '"')
		return strVal(linitial(names));
	initStringInfo(&text);
	appendStringInfoChar(&text, '\'');
	foreach(cell, names)
	{
		if (foreach_current_index(cell) > 0)
			appendStringInfoString(&text, ", ");
		for (const char *c = quote_identifier(strVal(lfirst(cell))); *c != '\0'; c++)
		{
			if (*c == '\'')
				appendStringInfoChar(&text, *c);
			appendStringInfoChar(&text, *c);
		}
	}
	appendStringInfoChar(&text, '\'');
	return text.data;
}
