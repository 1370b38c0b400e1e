/*
 * fuzz_translator.c
 *		Feeds the translator seeded random text, for "make fuzz".
 *
 * Buffers are exactly as long as they need to be, so that the sanitizers see
 * any step outside them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "translator/translator.h"

#define MAX_PIECES 24
#define PICK(array) (array[(size_t) random() % (sizeof(array) / sizeof(array[0]))])

/* clang-format off */
static const char *const pieces[] = {
	" FROM t FOR SYSTEM_TIME AS OF ", " JOIN s.\"T\" x for system_time from ",
	", t AS x (a, b) FOR SYSTEM_TIME BETWEEN ", "(TABLE t FOR SYSTEM_TIME ALL",
	";BEGIN FOR SYSTEM_TIME AS OF ", " FOR ", "SYSTEM_TIME", " TO ", " AND ", " AS ",
	" WHERE ", " CASE ", " END ", " AT TIME ZONE ", " interval '1' day ", " read only ",
	"'-1h'", "now()", "$1", "1.5", "x", "?", "(", ")", "[", "]", ".", ",", ";", "::", "-",
	"'", "E'", "U&\"", "\"", "\\", "$$", "$a$", "$", "/*", "*/", "/* c */", "--", "\n", " ",
	"\x95\\", "\xc3\xa9", "\x81",
};

/* Each hides whatever stands between its two halves. */
static const char *const covers[][2] = {
	{"$cover$", " $cover$"}, {"'", "'"}, {"\"", "\""}, {"-- ", "\n"}, {"/* ", " */"},
};
/* clang-format on */

static int
double_byte_length(const char *character, int encoding)
{
	return 2;
}

static void
require(bool holds, const char *property, const char *sql)
{
	if (holds)
		return;
	fprintf(stderr, "violated: %s\ninput: %s\n", property, sql);
	exit(EXIT_FAILURE);
}

static char *
random_text(void)
{
	char text[MAX_PIECES * 64] = "";
	size_t length;

	for (long n = random() % MAX_PIECES; n >= 0; n--)
		strcat(text, PICK(pieces));
	length = strlen(text);
	if (random() % 4 == 0)
		text[(size_t) random() % length] = (char) random();
	return strdup(text);
}

/* Returns whether the text had a clause. */
static bool
check_translation(const char *sql, const SqlDialect *dialect)
{
	size_t size = translate_system_time(sql, dialect, NULL);
	char *output;

	if (size == 0)
		return false;
	output = malloc(size);
	require(translate_system_time(sql, dialect, output) == size &&
				strlen(output) + 1 == size,
			"the output is as long as measured", sql);
	require(strstr(output, "protonbase.") != NULL, "the output has a call", sql);
	free(output);
	return true;
}

/* A clause after a string or comment is translated, and nothing within it is. */
static void
check_covered(char *text, const SqlDialect *dialect)
{
	const char *const *cover = PICK(covers);
	char sql[MAX_PIECES * 64 + 128];
	char expected[sizeof(sql)];
	char output[sizeof(sql)];
	const char *format = "%s%s %s FROM %s";

	for (char *p = text; (p = strpbrk(p, "'\"\\\n\r*")) != NULL;)
		*p = ' ';
	sprintf(sql, format, cover[0], text, cover[1], "t FOR SYSTEM_TIME AS OF $1");
	sprintf(expected, format, cover[0], text, cover[1],
			"protonbase.as_of(NULL::t, $1) AS t");
	require(translate_system_time(sql, dialect, output) > 0 &&
				strcmp(output, expected) == 0,
			"strings and comments pass through", sql);
}

int
main(int argc, char **argv)
{
	long runs;
	long translated = 0;

	if (argc != 3)
	{
		fprintf(stderr, "usage: %s SEED RUNS\n", argv[0]);
		return EXIT_FAILURE;
	}
	srandom((unsigned) strtoul(argv[1], NULL, 10));
	runs = strtol(argv[2], NULL, 10);

	for (long run = 0; run < runs; run++)
	{
		SqlDialect dialect = {.standard_strings = random() % 2,
							  .character_length =
								  random() % 2 ? double_byte_length : NULL};
		char *text = random_text();

		translated += check_translation(text, &dialect);
		check_covered(text, &dialect);
		free(text);
	}
	printf("seed %s: %ld texts, %ld with a clause\n", argv[1], runs, translated);
	return translated > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
