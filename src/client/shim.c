/*
 * shim.c
 *		A library to preload into a libpq program, so that it can send
 *		FOR SYSTEM_TIME as written.
 *
 * It stands in front of each libpq function that takes SQL text, and passes on
 * the translation.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include <libpq-fe.h>

#include "translator/translator.h"

#define EXPORTED __attribute__((visibility("default")))

/* The body of a function that calls its namesake in libpq, with "query" translated. */
#define FORWARD(function, ...)                                                           \
	char *translation = translate(conn, query);                                          \
	__typeof__(function) *original =                                                     \
		(__typeof__(function) *) dlsym(RTLD_NEXT, #function);                            \
	__typeof__(function(__VA_ARGS__)) result;                                            \
	if (translation)                                                                     \
		query = translation;                                                             \
	result = original(__VA_ARGS__);                                                      \
	free(translation);                                                                   \
	return result

/*
 * The translation, in malloc'd memory, or NULL if the text is to go as it is.
 * That includes running out of memory: the server then rejects the clause.
 */
static char *
translate(const PGconn *conn, const char *query)
{
	const char *standard = PQparameterStatus(conn, "standard_conforming_strings");
	SqlDialect dialect = {.standard_strings = standard && strcmp(standard, "on") == 0,
						  .encoding = PQclientEncoding(conn),
						  .character_length = PQmblen};
	size_t size = query ? translate_system_time(query, &dialect, NULL) : 0;
	char *translation = size > 0 ? malloc(size) : NULL;

	if (translation)
		translate_system_time(query, &dialect, translation);
	return translation;
}

EXPORTED PGresult *
PQexec(PGconn *conn, const char *query)
{
	FORWARD(PQexec, conn, query);
}

EXPORTED int
PQsendQuery(PGconn *conn, const char *query)
{
	FORWARD(PQsendQuery, conn, query);
}

EXPORTED PGresult *
PQexecParams(PGconn *conn, const char *query, int count, const Oid *types,
			 const char *const *values, const int *lengths, const int *formats,
			 int result_format)
{
	FORWARD(PQexecParams, conn, query, count, types, values, lengths, formats,
			result_format);
}

EXPORTED int
PQsendQueryParams(PGconn *conn, const char *query, int count, const Oid *types,
				  const char *const *values, const int *lengths, const int *formats,
				  int result_format)
{
	FORWARD(PQsendQueryParams, conn, query, count, types, values, lengths, formats,
			result_format);
}

EXPORTED PGresult *
PQprepare(PGconn *conn, const char *name, const char *query, int count, const Oid *types)
{
	FORWARD(PQprepare, conn, name, query, count, types);
}

EXPORTED int
PQsendPrepare(PGconn *conn, const char *name, const char *query, int count,
			  const Oid *types)
{
	FORWARD(PQsendPrepare, conn, name, query, count, types);
}
