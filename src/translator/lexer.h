/*
 * lexer.h
 *		Tokens of SQL text, for the translator.
 */
#ifndef PROTONBASE_LEXER_H
#define PROTONBASE_LEXER_H

#include "translator/translator.h"

typedef enum TokenKind
{
	TOKEN_END,
	TOKEN_COMMENT,
	TOKEN_WORD,
	TOKEN_QUOTED_NAME,
	TOKEN_STRING,
	TOKEN_VALUE, /* a number or a parameter */
	TOKEN_OPERATOR,
	TOKEN_PUNCTUATION
} TokenKind;

typedef struct Token
{
	TokenKind kind;
	const char *start;
	const char *end;
} Token;

/* The first token at or after "text".  One left open runs to the end of the text. */
extern Token lex_token(const char *text, const SqlDialect *dialect);

/* Is the token one of these words or signs, given in lower case between spaces? */
extern bool token_is(Token token, const char *choices);

#endif
