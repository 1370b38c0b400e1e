/*
 * translator.c
 *		Finding FOR SYSTEM_TIME clauses in SQL text and rewriting them.
 *
 *	t FOR SYSTEM_TIME AS OF a			protonbase.as_of(NULL::t, a) AS t
 *	t FOR SYSTEM_TIME BETWEEN a AND b	LATERAL (SELECT (data).*
 *										  FROM protonbase.versions(NULL::t, a, b)) AS t
 *	t FOR SYSTEM_TIME FROM a TO b		the same, with include_until => false
 *	t FOR SYSTEM_TIME ALL				the same, with no instants
 *	BEGIN FOR SYSTEM_TIME AS OF a		BEGIN READ ONLY;
 *										CALL protonbase.set_local_as_of(a)
 *
 * One pass tries to parse a clause wherever a table or a statement may start.
 */
#include <string.h>

#include "translator/clause.h"

/* How deep clauses may nest within the instants of others. */
#define MAX_NESTING 32

/* Likely names of tables for which NULL::name would mean a built-in type. */
#define BUILT_IN_TYPES                                                                   \
	"bit box character circle date interval json line money name path point polygon "    \
	"position record text time timestamp trigger unknown xml"

typedef struct Translation
{
	const SqlDialect *dialect;
	char *output; /* NULL while measuring */
	size_t length;
	bool changed;
	bool malformed;
} Translation;

static void translate_span(Translation *out, Span span, int nesting);

static void
write_span(Translation *out, Span span)
{
	size_t length = (size_t) (span.end - span.start);

	if (out->output)
		memcpy(out->output + out->length, span.start, length);
	out->length += length;
}

static void
write_text(Translation *out, const char *text)
{
	write_span(out, (Span){text, text + strlen(text)});
}

static bool
span_contains(Span span, Token token)
{
	return span.start && span.start <= token.start && token.start < span.end;
}

/* Write the comments that stand between the parts of a clause that we keep. */
static void
write_comments(Translation *out, const Clause *clause)
{
	for (Token token = lex_token(clause->whole.start, out->dialect);
		 token.start < clause->whole.end; token = lex_token(token.end, out->dialect))
	{
		if (token.kind != TOKEN_COMMENT || span_contains(clause->subject, token) ||
			span_contains(clause->alias, token) ||
			span_contains(clause->later_modes, token) ||
			span_contains(clause->instants[0], token) ||
			span_contains(clause->instants[1], token))
			continue;
		write_span(out, (Span){token.start, token.end});
		write_text(out, *token.start == '-' ? "\n" : " ");
	}
}

static void
write_begin(Translation *out, const Clause *clause, int nesting)
{
	write_span(out, clause->subject);
	write_text(out, " READ ONLY");
	write_span(out, clause->later_modes);
	write_text(out, "; CALL protonbase.set_local_as_of(");
	translate_span(out, clause->instants[0], nesting + 1);
	write_text(out, ")");
}

/* A null of the table's row type. */
static void
write_null_row(Translation *out, Span name)
{
	bool is_shadowed =
		token_is((Token){TOKEN_WORD, name.start, name.end}, BUILT_IN_TYPES);

	write_text(out, is_shadowed ? "(SELECT whole_row FROM " : "NULL::");
	write_span(out, name);
	if (is_shadowed)
		write_text(out, " whole_row LIMIT 0)");
}

static void
write_table(Translation *out, const Clause *clause, int nesting)
{
	if (clause->is_table_command)
		write_text(out, "SELECT * FROM ");
	write_text(out, clause->period == PERIOD_AS_OF ?
						"protonbase.as_of(" :
						"LATERAL (SELECT (data).* FROM protonbase.versions(");
	write_null_row(out, clause->subject);
	for (int i = 0; i < 2 && clause->instants[i].start; i++)
	{
		write_text(out, ", ");
		translate_span(out, clause->instants[i], nesting + 1);
	}
	if (clause->period == PERIOD_FROM_TO)
		write_text(out, ", include_until => false");
	write_text(out, clause->period == PERIOD_AS_OF ? ")" : "))");

	if (clause->alias.start)
	{
		write_text(out, token_is(lex_token(clause->alias.start, out->dialect), "as") ?
							" " :
							" AS ");
		write_span(out, clause->alias);
		/* As in '-1h'WHERE, a word may have touched the end of the clause. */
		if (!strchr(" \t\n\r,;)", *clause->whole.end))
			write_text(out, " ");
	}
}

/* Write a span of whole tokens with its clauses translated. */
static void
translate_span(Translation *out, Span span, int nesting)
{
	Cursor cursor = {.dialect = out->dialect,
					 .next = {TOKEN_END, span.start, span.start}};

	cursor_advance(&cursor);
	while (cursor.next.start < span.end && !out->malformed)
	{
		Cursor trial = cursor;
		Clause clause = {0};

		if (!clause_accept_start(&trial, &clause))
			cursor_advance(&cursor);
		else if (nesting == MAX_NESTING || !clause_accept_rest(&trial, &clause) ||
				 clause.whole.end > span.end)
			out->malformed = true;
		else
		{
			write_span(out, (Span){span.start, clause.whole.start});
			write_comments(out, &clause);
			if (clause.is_begin)
				write_begin(out, &clause, nesting);
			else
				write_table(out, &clause, nesting);
			out->changed = true;
			span.start = clause.whole.end;
			cursor = trial;
		}
	}
	write_span(out, span);
}

/* Most statements can be passed over without being lexed. */
static bool
mentions_system_time(const char *sql)
{
	for (const char *p = strchr(sql, '_'); p; p = strchr(p + 1, '_'))
		if (p - sql >= 6 && strnlen(p, 5) == 5 &&
			token_is((Token){TOKEN_WORD, p - 6, p + 5}, "system_time"))
			return true;
	return false;
}

size_t
translate_system_time(const char *sql, const SqlDialect *dialect, char *output)
{
	Translation out = {.dialect = dialect, .output = output};

	if (!mentions_system_time(sql))
		return 0;
	translate_span(&out, (Span){sql, sql + strlen(sql)}, 0);
	if (output)
		output[out.length] = '\0';
	return out.changed ? out.length + 1 : 0;
}
