/*
 * translator.h
 *		Turning FOR SYSTEM_TIME clauses into calls that a stock server accepts.
 *
 * The translator is linked into both the server library and the libpq shim, so
 * it allocates nothing, raises nothing and includes nothing of PostgreSQL.
 */
#ifndef PROTONBASE_TRANSLATOR_H
#define PROTONBASE_TRANSLATOR_H

#include <stdbool.h>
#include <stddef.h>

/* The settings of a connection that decide where its tokens end. */
typedef struct SqlDialect
{
	bool standard_strings; /* standard_conforming_strings */
	int encoding;

	/* Bytes in a character; may be NULL if none contains an ASCII byte. */
	int (*character_length)(const char *character, int encoding);
} SqlDialect;

/*
 * Returns the bytes that the translation of "sql" needs, its terminator
 * included, or 0 if there is nothing to translate.  Unless "output" is NULL it
 * must have that many, and receives the translation.  From a malformed clause
 * onward the text is left as it is, for the server to reject.
 */
extern size_t translate_system_time(const char *sql, const SqlDialect *dialect,
									char *output);

#endif
