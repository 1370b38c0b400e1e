/*
 * setting.c
 *		The settings that a view pins, in its option refresh_settings.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/setting.h"

#define PATH_ENTRY "search_path="

/* What built-in stable functions read.  Any user may set each of these. */
static const char *const fixed_settings[] = {
	"TimeZone",		"DateStyle",		  "IntervalStyle", "timezone_abbreviations",
	"lc_monetary",	"lc_numeric",		  "lc_time",	   "default_text_search_config",
	"bytea_output", "extra_float_digits", "xmlbinary",	   "xmloption"};

/* Hardly anyone changes these, so the option names them only if they are not as here. */
static const struct
{
	const char *name;
	const char *value;
} usual_settings[] = {{"array_nulls", "on"}, {"quote_all_identifiers", "off"}};

char *
settings_capture(void)
{
	StringInfoData text;

	initStringInfo(&text);
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		appendStringInfo(&text, "%s%s=%s", i > 0 ? ";" : "", fixed_settings[i],
						 GetConfigOption(fixed_settings[i], false, false));
	for (size_t i = 0; i < lengthof(usual_settings); i++)
	{
		const char *value = GetConfigOption(usual_settings[i].name, false, false);

		if (strcmp(value, usual_settings[i].value) != 0)
			appendStringInfo(&text, ";%s=%s", usual_settings[i].name, value);
	}
	return text.data;
}

void
set_unless_equal(const char *name, const char *value)
{
	if (strcmp(GetConfigOption(name, false, false), value) != 0)
		set_meanwhile(name, value);
}

bool
setting_is_pinned(const char *name)
{
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		if (pg_strcasecmp(name, fixed_settings[i]) == 0)
			return true;
	for (size_t i = 0; i < lengthof(usual_settings); i++)
		if (pg_strcasecmp(name, usual_settings[i].name) == 0)
			return true;
	return false;
}

/* The entries of such a text.  The quoted name of a schema may have a semicolon in it. */
static List *
split_entries(const char *settings)
{
	List *entries = NIL;
	const char *start = settings;
	bool quoted = false;

	for (const char *at = settings;; at++)
	{
		quoted ^= *at == '"';
		if (*at != '\0' && (*at != ';' || quoted))
			continue;
		if (at > start)
			entries = lappend(entries, pnstrdup(start, at - start));
		if (*at == '\0')
			return entries;
		start = at + 1;
	}
}

static bool
has_entry(const char *settings, const char *name)
{
	ListCell *cell;

	foreach(cell, split_entries(settings))
		if (pg_strncasecmp(lfirst(cell), psprintf("%s=", name), strlen(name) + 1) == 0)
			return true;
	return false;
}

char *
settings_complete(const char *settings)
{
	char *text = pstrdup(settings);

	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		if (!has_entry(settings, fixed_settings[i]))
			text = psprintf("%s%s%s=%s", text, text[0] ? ";" : "", fixed_settings[i],
							GetConfigOption(fixed_settings[i], false, false));
	return text;
}

static bool
is_path_entry(const char *entry)
{
	return pg_strncasecmp(entry, PATH_ENTRY, strlen(PATH_ENTRY)) == 0;
}

bool
settings_have_path(const char *settings)
{
	return has_entry(settings, "search_path");
}

char *
search_path_capture(void)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, fetch_search_path(false))
		if (!isAnyTempNamespace(lfirst_oid(cell)))
			appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "",
							 quote_identifier(get_namespace_name(lfirst_oid(cell))));
	return text.len > 0 ? text.data : NULL;
}

void
search_path_apply(const char *path)
{
	set_unless_equal("search_path",
					 psprintf("%s, pg_temp", path[0] ? path : "pg_catalog"));
}

void
settings_apply(const char *settings)
{
	ListCell *cell;

	for (size_t i = 0; i < lengthof(usual_settings); i++)
		set_unless_equal(usual_settings[i].name, usual_settings[i].value);
	foreach(cell, split_entries(settings))
	{
		char *name = lfirst(cell);
		char *value = strchr(name, '=');

		if (is_path_entry(name))
		{
			search_path_apply(name + strlen(PATH_ENTRY));
			continue;
		}
		if (value != NULL)
			*value++ = '\0';
		if (value == NULL || !setting_is_pinned(name))
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid entry \"%s\" in option \"refresh_settings\"", name),
				 errhint(
					 "The option has the form '%s'. RESET it to take the values of this "
					 "session.",
					 settings_capture())));
		set_unless_equal(name, value);
	}
}

char *
settings_for_zones(const char *settings)
{
	char *text = "";
	ListCell *cell;

	foreach(cell, split_entries(settings))
		if (pg_strncasecmp(lfirst(cell), "timezone", strlen("timezone")) == 0)
			text = psprintf("%s%s;", text, (char *) lfirst(cell));
	return text;
}

const char *
settings_first_difference(const char *settings)
{
	ListCell *cell;

	foreach(cell, split_entries(settings))
	{
		bool is_path = is_path_entry(lfirst(cell));
		char *name = lfirst(cell);
		char *value = strchr(name, '=');
		const char *own;

		if (value == NULL)
			return name;
		*value++ = '\0';
		own = is_path ? search_path_capture() : GetConfigOption(name, true, false);
		if (own == NULL ||
			(is_path ? strcmp(own, value) : pg_strcasecmp(own, value)) != 0)
			return name;
	}
	for (size_t i = 0; i < lengthof(usual_settings); i++)
		if (!has_entry(settings, usual_settings[i].name) &&
			strcmp(GetConfigOption(usual_settings[i].name, false, false),
				   usual_settings[i].value) != 0)
			return usual_settings[i].name;
	return NULL;
}
