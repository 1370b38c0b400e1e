/*
 * internal.h
 *		What the files of this folder share.
 */
#ifndef PROTONBASE_TIMETRAVEL_INTERNAL_H
#define PROTONBASE_TIMETRAVEL_INTERNAL_H

#include "timetravel/timetravel.h"

/* syntax.c */
extern void syntax_init(void);

#endif
