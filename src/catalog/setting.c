/*
 * setting.c
 *		The settings that a view pins, in its option refresh_settings.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "catalog/setting.h"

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

void
settings_apply(const char *settings)
{
	char *rest = NULL;

	for (size_t i = 0; i < lengthof(usual_settings); i++)
		set_unless_equal(usual_settings[i].name, usual_settings[i].value);
	for (char *name = strtok_r(pstrdup(settings), ";", &rest); name != NULL;
		 name = strtok_r(NULL, ";", &rest))
	{
		char *value = strchr(name, '=');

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
