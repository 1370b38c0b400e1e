/*
 * owner.c
 *		The user and the settings under which a view's query runs.
 *
 * Whoever refreshes a view, its query runs as its owner, in a security-restricted
 * operation with a safe search_path.  If its result depends on settings such as
 * TimeZone, the option refresh_settings holds those under which it was created.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "common/string.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/setting.h"
#include "refresh/internal.h"
#include "timetravel/timetravel.h"

/* Our own bit of the security context, which errors restore and parallel workers get. */
#define SECURITY_VIEW_OWNER 0x4000

static fmgr_hook_type next_fmgr;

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

/* The current values, as "name=value;name=value". */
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

static void
set_locally(const char *name, const char *value)
{
	if (strcmp(GetConfigOption(name, false, false), value) != 0)
		set_meanwhile(name, value);
}

static bool
is_fixed_setting(const char *name)
{
	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		if (pg_strcasecmp(name, fixed_settings[i]) == 0)
			return true;
	for (size_t i = 0; i < lengthof(usual_settings); i++)
		if (pg_strcasecmp(name, usual_settings[i].name) == 0)
			return true;
	return false;
}

static void
apply_settings(const char *settings)
{
	char *rest = NULL;

	for (size_t i = 0; i < lengthof(usual_settings); i++)
		set_locally(usual_settings[i].name, usual_settings[i].value);
	for (char *name = strtok_r(pstrdup(settings), ";", &rest); name != NULL;
		 name = strtok_r(NULL, ";", &rest))
	{
		char *value = strchr(name, '=');

		if (value != NULL)
			*value++ = '\0';
		if (value == NULL || !is_fixed_setting(name))
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid entry \"%s\" in option \"refresh_settings\"", name),
				 errhint(
					 "The option has the form '%s'. RESET it to take the values of this "
					 "session.",
					 settings_capture())));
		set_locally(name, value);
	}
}

static Caller
switch_to_owner(Oid view, const char *fresh_reads)
{
	const char *settings = options_of(view).refresh_settings;
	Caller caller;

	GetUserIdAndSecContext(&caller.user, &caller.security_context);
	SetUserIdAndSecContext(class_of(view).relowner, caller.security_context |
														SECURITY_RESTRICTED_OPERATION |
														SECURITY_VIEW_OWNER);
	caller.settings_level = NewGUCNestLevel();
	set_locally("search_path", "pg_catalog, pg_temp");
	set_locally("row_security", "on");
	set_locally("gin_fuzzy_search_limit", "0"); /* or a scan leaves out rows at random */
	set_locally(AS_OF_SETTING, "");
	set_locally(FRESH_READS_SETTING, fresh_reads);
	if (settings != NULL)
		apply_settings(settings);
	return caller;
}

Caller
become_owner(Oid view)
{
	/* This also keeps a view's own functions from starting another refresh. */
	if (InSecurityRestrictedOperation())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("cannot run the query of materialized view \"%s\" within a "
						"security-restricted operation",
						get_rel_name(view)),
				 errhint("Do it in a statement of its own.")));
	return switch_to_owner(view, "off");
}

Caller
become_owner_to_read(Oid view)
{
	return switch_to_owner(view, "on");
}

void
become_caller(Caller caller)
{
	AtEOXact_GUC(false, caller.settings_level);
	SetUserIdAndSecContext(caller.user, caller.security_context);
}

/*
 * A function has just set its own search_path.  If that leaves out the temporary schema,
 * the server looks there first.  But the session may be that of any reader or writer,
 * whose views and domains would then run as the owner.
 */
static void
put_temporary_schema_last(void)
{
	Oid schema;
	Oid toast_schema;

	GetTempNamespaceState(&schema, &toast_schema);
	if (OidIsValid(schema) && !pg_str_endswith(namespace_search_path, ", pg_temp"))
		set_locally("search_path", namespace_search_path[0] != '\0' ?
									   psprintf("%s, pg_temp", namespace_search_path) :
									   "pg_catalog, pg_temp");
}

static void
note_function(FmgrHookEventType event, FmgrInfo *function, Datum *arg)
{
	Oid user;
	int security_context;

	GetUserIdAndSecContext(&user, &security_context);
	if (event == FHET_START && (security_context & SECURITY_VIEW_OWNER))
		put_temporary_schema_last();
	if (next_fmgr)
		next_fmgr(event, function, arg);
}

void
owner_init(void)
{
	next_fmgr = fmgr_hook;
	fmgr_hook = note_function;
}
