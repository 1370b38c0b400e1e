/*
 * setting.h
 *		Changing a setting for a piece of work, and the settings that a view pins.
 */
#ifndef PROTONBASE_SETTING_H
#define PROTONBASE_SETTING_H

#include "utils/guc.h"

/* The value holds until the current NewGUCNestLevel(), or subtransaction, ends. */
static inline void
set_meanwhile(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
}

/* The same, but cheaper where the setting mostly has the value already. */
extern void set_unless_equal(const char *name, const char *value);

/* Does a view that depends on settings store this one?  Letter case does not count. */
extern bool setting_is_pinned(const char *name);

/* The current values of those, as "name=value;name=value". */
extern char *settings_capture(void);

/* Such a text, with the present value of each setting that would follow the session. */
extern char *settings_complete(const char *settings);

/* Put such a text in force, as set_meanwhile() does.  A bad entry is an error. */
extern void settings_apply(const char *settings);

/* Just its entries for time zones. */
extern char *settings_for_zones(const char *settings);

/* The name of the first of its entries that the session has another value for; or NULL.
 */
extern const char *settings_first_difference(const char *settings);

/* Such a text may also have an entry for search_path.  Has this one? */
extern bool settings_have_path(const char *settings);

/* The schemas that the current search_path comes to, less the temporary; NULL if none. */
extern char *search_path_capture(void);

/* Likewise put a path in force, with the temporary schema last. */
extern void search_path_apply(const char *path);

#endif
