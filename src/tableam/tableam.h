/*
 * tableam.h
 *		The table access method "protonbase".
 */
#ifndef PROTONBASE_TABLEAM_H
#define PROTONBASE_TABLEAM_H

extern void tableam_init(void);

#endif
