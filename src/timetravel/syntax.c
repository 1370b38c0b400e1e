/*
 * syntax.c
 *		The translator in the server: protonbase.translate(), and a hint on the
 *		syntax error that FOR SYSTEM_TIME meets in a stock grammar.
 */
#include "postgres.h"

#include "fmgr.h"
#include "parser/parser.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"

#include "timetravel/internal.h"
#include "translator/translator.h"

/* A longer statement gets an example in its hint, and not its own translation. */
#define MAX_HINTED_LENGTH 400

static emit_log_hook_type next_emit_log_hook;

PGDLLEXPORT PG_FUNCTION_INFO_V1(protonbase_translate);

/* With a NULL "output", only measures.  No server encoding embeds ASCII bytes. */
static size_t
translate_here(const char *sql, char *output)
{
	SqlDialect dialect = {.standard_strings = standard_conforming_strings};

	return translate_system_time(sql, &dialect, output);
}

char *
translate_sql(const char *sql)
{
	size_t size = translate_here(sql, NULL);
	char *translation;

	if (size == 0)
		return pstrdup(sql);
	translation = palloc(size);
	translate_here(sql, translation);
	return translation;
}

Datum
protonbase_translate(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(
		cstring_to_text(translate_sql(text_to_cstring(PG_GETARG_TEXT_PP(0)))));
}

static void
hint_at_function_form(ErrorData *error)
{
	const char *sql = error->internalquery ? error->internalquery : debug_query_string;
	char form[MAX_HINTED_LENGTH] =
		"SELECT * FROM protonbase.as_of(NULL::my_table, '-1h')";
	size_t size = sql ? translate_here(sql, NULL) : 0;

	if (size == 0)
		return;
	if (size <= sizeof(form))
		translate_here(sql, form);
	error->hint =
		psprintf("FOR SYSTEM_TIME needs protonbase-psql or protonbase.translate(). "
				 "Any client can send the function form: %s",
				 form);
}

/* Runs in ErrorContext, before the report goes to the log and the client. */
static void
emit_log(ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_SYNTAX_ERROR && error->hint == NULL &&
		(error->cursorpos > 0 || error->internalpos > 0))
		hint_at_function_form(error);
	if (next_emit_log_hook)
		next_emit_log_hook(error);
}

void
syntax_init(void)
{
	next_emit_log_hook = emit_log_hook;
	emit_log_hook = emit_log;
}
