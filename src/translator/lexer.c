/*
 * lexer.c
 *		Splitting SQL text where the server's scanner would.
 *
 * Each skip_ function takes the first byte of something and returns the byte
 * after it, never passing the terminator.
 */
#include <string.h>

#include "translator/lexer.h"

#define SPACE " \t\n\r\f\v"
#define OPERATOR_CHARACTERS "+-*/<>=~!@#%^&|`?:"

static char
ascii_lower(char c)
{
	return c >= 'A' && c <= 'Z' ? (char) (c - 'A' + 'a') : c;
}

static bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static bool
is_letter(char c)
{
	return (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z') || c == '_' || (c & 0x80);
}

static bool
starts_comment(const char *p)
{
	return (p[0] == '-' && p[1] == '-') || (p[0] == '/' && p[1] == '*');
}

/* In encodings such as SJIS, a character's second byte can be a backslash. */
static const char *
skip_character(const char *p, const SqlDialect *dialect)
{
	int length = 1;

	if ((*p & 0x80) && dialect->character_length)
		length = dialect->character_length(p, dialect->encoding);
	while (*p && length-- > 0)
		p++;
	return p;
}

static const char *
skip_comment(const char *p)
{
	size_t depth = 0;

	if (*p == '-')
		return p + strcspn(p, "\n\r");
	do
	{
		if (p[0] == '/' && p[1] == '*')
			depth++, p += 2;
		else if (p[0] == '*' && p[1] == '/')
			depth--, p += 2;
		else
			p++;
	} while (*p && depth > 0);
	return p;
}

static const char *
skip_word(const char *p, bool with_dollars, const SqlDialect *dialect)
{
	while (is_letter(*p) || is_digit(*p) || (with_dollars && *p == '$'))
		p = skip_character(p, dialect);
	return p;
}

static const char *
skip_quoted(const char *p, bool backslashes, const SqlDialect *dialect)
{
	char quote = *p++;

	while (*p && (p[0] != quote || p[1] == quote))
	{
		if (*p == quote || (backslashes && *p == '\\'))
			p++;
		p = skip_character(p, dialect);
	}
	return *p ? p + 1 : p;
}

/* A string goes on, under the same rules, if another follows on a later line. */
static const char *
skip_string(const char *p, bool backslashes, const SqlDialect *dialect)
{
	for (;;)
	{
		const char *end = skip_quoted(p, backslashes, dialect);
		bool new_line = false;

		for (p = end; *p && (strchr(SPACE, *p) || (p[0] == '-' && p[1] == '-'));)
		{
			new_line |= *p == '\n' || *p == '\r';
			p = *p == '-' ? skip_comment(p) : p + 1;
		}
		if (!new_line || *p != '\'')
			return end;
	}
}

/* "body" is the byte after the opening tag. */
static const char *
skip_dollar_quoted(const char *tag, const char *body)
{
	size_t length = (size_t) (body - tag);
	const char *p = body;

	while (*p && strncmp(p, tag, length) != 0)
		p++;
	return *p ? p + length : p;
}

static const char *
skip_number(const char *p, const SqlDialect *dialect)
{
	p = skip_word(p, false, dialect);
	return *p == '.' ? skip_word(p + 1, false, dialect) : p;
}

static const char *
skip_operator(const char *p)
{
	while (*p && strchr(OPERATOR_CHARACTERS, *p) && !starts_comment(p))
		p++;
	return p;
}

/* A parameter, a dollar-quoted string or a stray sign. */
static Token
lex_dollar(const char *p, const SqlDialect *dialect)
{
	const char *tag_end = skip_word(p + 1, false, dialect);

	if (is_digit(p[1]))
		return (Token){TOKEN_VALUE, p, tag_end};
	if (*tag_end == '$')
		return (Token){TOKEN_STRING, p, skip_dollar_quoted(p, tag_end + 1)};
	return (Token){TOKEN_PUNCTUATION, p, p + 1};
}

/* A word, unless its letter is the prefix of something quoted. */
static Token
lex_letter(const char *p, const SqlDialect *dialect)
{
	char prefix = ascii_lower(*p);

	if (p[1] == '\'' && strchr("ebx", prefix))
		return (Token){TOKEN_STRING, p, skip_string(p + 1, prefix == 'e', dialect)};
	if (prefix == 'u' && p[1] == '&' && p[2] == '\'')
		return (Token){TOKEN_STRING, p, skip_string(p + 2, false, dialect)};
	if (prefix == 'u' && p[1] == '&' && p[2] == '"')
		return (Token){TOKEN_QUOTED_NAME, p, skip_quoted(p + 2, false, dialect)};
	return (Token){TOKEN_WORD, p, skip_word(p, true, dialect)};
}

Token
lex_token(const char *text, const SqlDialect *dialect)
{
	const char *p = text + strspn(text, SPACE);

	if (*p == '\0')
		return (Token){TOKEN_END, p, p};
	if (starts_comment(p))
		return (Token){TOKEN_COMMENT, p, skip_comment(p)};
	if (*p == '\'')
		return (Token){TOKEN_STRING, p,
					   skip_string(p, !dialect->standard_strings, dialect)};
	if (*p == '"')
		return (Token){TOKEN_QUOTED_NAME, p, skip_quoted(p, false, dialect)};
	if (*p == '$')
		return lex_dollar(p, dialect);
	if (is_letter(*p))
		return lex_letter(p, dialect);
	if (is_digit(*p))
		return (Token){TOKEN_VALUE, p, skip_number(p, dialect)};
	if (strchr(OPERATOR_CHARACTERS, *p))
		return (Token){TOKEN_OPERATOR, p, skip_operator(p)};
	return (Token){TOKEN_PUNCTUATION, p, p + 1};
}

bool
token_is(Token token, const char *choices)
{
	while (*choices)
	{
		size_t length = strcspn(choices, " ");
		size_t same = 0;

		if (length == (size_t) (token.end - token.start))
			while (same < length && ascii_lower(token.start[same]) == choices[same])
				same++;
		if (same == length)
			return true;
		choices += length + (choices[length] == ' ');
	}
	return false;
}
