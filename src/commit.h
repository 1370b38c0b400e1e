/*
 * commit.h
 *		The one sequence of steps before a commit.
 */
#ifndef PROTONBASE_COMMIT_H
#define PROTONBASE_COMMIT_H

extern void commit_init(void);

#endif
