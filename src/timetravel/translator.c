/*
 * translator.c
 *		Finding FOR SYSTEM_TIME clauses in SQL text and rewriting them.
 *
 *	t FOR SYSTEM_TIME AS OF a			protonbase.as_of(NULL::t, a) AS t
 *	t FOR SYSTEM_TIME BETWEEN a AND b	LATERAL (SELECT (data).*
 *										  FROM protonbase.versions(NULL::t, a, b)) AS t
 *	t FOR SYSTEM_TIME FROM a TO b		the same, with include_until => false
 *	t FOR SYSTEM_TIME ALL				the same, with no instants
 *	BEGIN FOR SYSTEM_TIME AS OF a		BEGIN READ ONLY; CALL
 *protonbase.set_local_as_of(a)
 *
 * One pass tries to parse a clause wherever a table or a statement may start.
 * An accept_ function moves the cursor past what it names and returns true.
 */
#include <string.h>

#include "timetravel/lexer.h"

/* How deep clauses may nest within the instants of others. */
#define MAX_NESTING 32

/* Reserved words that can stand next to a table, and so are no name or alias. */
#define RESERVED_WORDS                                                                   \
	"and as cross except fetch for from full group having inner intersect into join "    \
	"lateral left limit natural offset on only order returning right select table "      \
	"tablesample to union using when where window with"

#define TRANSACTION_WORDS                                                                \
	", work transaction isolation level serializable repeatable read committed "         \
	"uncommitted only not deferrable"

/* Likely names of tables for which NULL::name would mean a built-in type. */
#define BUILT_IN_TYPES                                                                   \
	"bit box character circle date interval json line money name path point polygon "    \
	"position record text time timestamp trigger unknown xml"

#define INTERVAL_FIELDS "year month day hour minute second"

typedef struct Cursor
{
	const SqlDialect *dialect;
	Token previous;
	Token next; /* never a comment */
} Cursor;

typedef struct Span
{
	const char *start; /* NULL if absent */
	const char *end;
} Span;

typedef enum Period
{
	PERIOD_AS_OF,
	PERIOD_FROM_TO,
	PERIOD_BETWEEN,
	PERIOD_ALL
} Period;

typedef struct Clause
{
	bool is_begin;
	bool is_table_command; /* TABLE t, short for SELECT * FROM t */
	Span subject;		   /* the table's name, or BEGIN and its modes */
	Span alias;			   /* absent if it follows the clause */
	Span later_modes;
	Period period;
	Span instants[2];
	Span whole;
} Clause;

typedef struct Translation
{
	const SqlDialect *dialect;
	char *output; /* NULL while measuring */
	size_t length;
	bool changed;
	bool malformed;
} Translation;

static void translate_span(Translation *out, Span span, int nesting);

/* ---- Parsing ---- */

static void
advance(Cursor *cursor)
{
	cursor->previous = cursor->next;
	do
		cursor->next = lex_token(cursor->next.end, cursor->dialect);
	while (cursor->next.kind == TOKEN_COMMENT);
}

static bool
accept_one(Cursor *cursor, const char *choices)
{
	if (!token_is(cursor->next, choices))
		return false;
	advance(cursor);
	return true;
}

/* Two tokens in a row, or neither. */
static bool
accept_pair(Cursor *cursor, const char *first, const char *second)
{
	Cursor trial = *cursor;

	if (!accept_one(&trial, first) || !accept_one(&trial, second))
		return false;
	*cursor = trial;
	return true;
}

static bool
accept_kind(Cursor *cursor, TokenKind kind)
{
	if (cursor->next.kind != kind)
		return false;
	advance(cursor);
	return true;
}

/* After a dot, even a reserved word is a name. */
static bool
accept_name(Cursor *cursor)
{
	if (token_is(cursor->next, RESERVED_WORDS) && !token_is(cursor->previous, "."))
		return false;
	return accept_kind(cursor, TOKEN_WORD) || accept_kind(cursor, TOKEN_QUOTED_NAME);
}

static bool
accept_qualified_name(Cursor *cursor)
{
	do
	{
		if (!accept_name(cursor))
			return false;
	} while (accept_one(cursor, "."));
	return true;
}

/* Everything from an opening token to its closing one.  Moves to the end if none. */
static bool
accept_enclosed(Cursor *cursor, const char *opening, const char *closing)
{
	size_t depth = 1;

	if (!accept_one(cursor, opening))
		return false;
	for (; depth > 0 && cursor->next.kind != TOKEN_END; advance(cursor))
	{
		if (token_is(cursor->next, opening))
			depth++;
		else if (token_is(cursor->next, closing))
			depth--;
	}
	return depth == 0;
}

static bool
accept_brackets(Cursor *cursor)
{
	return accept_enclosed(cursor, "( [", ") ]");
}

/* A column, a function call, a type, or a type with its literal. */
static bool
accept_named_operand(Cursor *cursor)
{
	bool is_interval = token_is(cursor->next, "interval");

	if (!accept_qualified_name(cursor))
		return false;
	accept_brackets(cursor);
	if (accept_pair(cursor, "with without", "time"))
		accept_one(cursor, "zone");
	accept_kind(cursor, TOKEN_STRING);
	if (is_interval && accept_one(cursor, INTERVAL_FIELDS))
		accept_pair(cursor, "to", INTERVAL_FIELDS);
	return true;
}

/* A question mark is the parameter of a driver that has yet to see the text. */
static bool
accept_operand(Cursor *cursor)
{
	while (!token_is(cursor->next, "?") && accept_kind(cursor, TOKEN_OPERATOR))
		;
	if (!accept_one(cursor, "?") && !accept_kind(cursor, TOKEN_STRING) &&
		!accept_kind(cursor, TOKEN_VALUE) && !accept_brackets(cursor) &&
		!accept_enclosed(cursor, "case", "end") && !accept_named_operand(cursor))
		return false;
	while (accept_brackets(cursor) || accept_pair(cursor, "at", "local") ||
		   (accept_one(cursor, ".") && accept_name(cursor)))
		;
	return true;
}

/* An expression, which ends at the first operand that no operator follows. */
static bool
accept_instant(Cursor *cursor, Span *instant)
{
	instant->start = cursor->next.start;
	do
	{
		if (!accept_operand(cursor))
			return false;
	} while (accept_kind(cursor, TOKEN_OPERATOR) ||
			 (accept_pair(cursor, "at", "time") && accept_one(cursor, "zone")));
	instant->end = cursor->previous.end;
	return true;
}

/* [AS] name [(column, ...)], or nothing */
static bool
accept_alias(Cursor *cursor)
{
	Cursor trial = *cursor;

	accept_one(&trial, "as");
	if (!accept_name(&trial))
		return false;
	if (accept_one(&trial, "("))
	{
		while (accept_name(&trial) && accept_one(&trial, ","))
			;
		if (!accept_one(&trial, ")"))
			return false;
	}
	*cursor = trial;
	return true;
}

static Span
accept_transaction_words(Cursor *cursor)
{
	const char *start = cursor->previous.end;

	while (accept_one(cursor, TRANSACTION_WORDS))
		;
	return (Span){start, cursor->previous.end};
}

/* What stands before FOR: the start of a transaction, or a table and its alias. */
static bool
accept_subject(Cursor *cursor, Clause *clause)
{
	bool starts_statement =
		cursor->previous.kind == TOKEN_END || token_is(cursor->previous, ";");
	const char *alias_start;

	clause->whole.start = clause->subject.start = cursor->next.start;
	if (starts_statement && accept_one(cursor, "begin start"))
	{
		clause->is_begin = true;
		clause->subject.end = accept_transaction_words(cursor).end;
		return true;
	}

	clause->is_table_command = accept_one(cursor, "table");
	if (!clause->is_table_command && !token_is(cursor->previous, "from join using , ("))
		return false;
	clause->subject.start = cursor->next.start;
	if (!accept_qualified_name(cursor))
		return false;
	clause->subject.end = cursor->previous.end;

	clause->alias = (Span){cursor->previous.start, cursor->previous.end};
	alias_start = cursor->next.start;
	if (accept_alias(cursor))
		clause->alias = (Span){alias_start, cursor->previous.end};
	return true;
}

static bool
accept_keywords(Cursor *cursor, Clause *clause)
{
	if (!accept_pair(cursor, "for", "system_time"))
		return false;
	if (accept_pair(cursor, "as", "of"))
		clause->period = PERIOD_AS_OF;
	else if (accept_one(cursor, "from"))
		clause->period = PERIOD_FROM_TO;
	else if (accept_one(cursor, "between"))
		clause->period = PERIOD_BETWEEN;
	else if (accept_one(cursor, "all"))
		clause->period = PERIOD_ALL;
	else
		return false;
	return clause->period == PERIOD_AS_OF || !clause->is_begin;
}

/* The rest of a clause, after its keywords. */
static bool
accept_period(Cursor *cursor, Clause *clause)
{
	Cursor trial;

	if (clause->period != PERIOD_ALL && !accept_instant(cursor, &clause->instants[0]))
		return false;
	if ((clause->period == PERIOD_FROM_TO || clause->period == PERIOD_BETWEEN) &&
		!(accept_one(cursor, clause->period == PERIOD_FROM_TO ? "to" : "and") &&
		  accept_instant(cursor, &clause->instants[1])))
		return false;
	if (clause->is_begin)
		clause->later_modes = accept_transaction_words(cursor);
	clause->whole.end = cursor->previous.end;

	/* An alias that follows stays where it is, in place of the table's name. */
	trial = *cursor;
	if (!clause->is_begin && clause->alias.start < clause->subject.end &&
		accept_alias(&trial))
		clause->alias.start = NULL;
	return true;
}

/* ---- Writing ---- */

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

	advance(&cursor);
	while (cursor.next.start < span.end && !out->malformed)
	{
		Cursor trial = cursor;
		Clause clause = {0};

		if (!accept_subject(&trial, &clause) || !accept_keywords(&trial, &clause))
			advance(&cursor);
		else if (nesting == MAX_NESTING || !accept_period(&trial, &clause) ||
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
