/*
 * fresh.h
 *		Reads of a view that give what its query would.
 */
#ifndef PROTONBASE_FRESH_H
#define PROTONBASE_FRESH_H

extern void fresh_init(void);

#endif
