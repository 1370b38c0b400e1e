/*
 * setting.h
 *		Changing a setting for a piece of work.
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

#endif
