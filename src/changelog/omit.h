/*
 * omit.h
 *		What a log leaves out because nobody needs it: columns, and the index on its key.
 */
#ifndef PROTONBASE_CHANGELOG_OMIT_H
#define PROTONBASE_CHANGELOG_OMIT_H

#include "changelog/changelog.h"

/* ---- For readers ---- */

/* Must the view declare its columns?  If the log could omit some, or the view has before.
 */
extern bool reader_must_declare(Oid reader, Oid relid);

/*
 * Say which columns of an input a view reads; until it has, it counts as reading all.
 * This may wait for the writers who are omitting some of them.  If it needs more than it
 * did, it loses its position.
 */
extern void reader_declare(Oid reader, Oid relid, const Bitmapset *columns);

/* Does the log keep these columns for the view?  If not, it must declare them. */
extern bool reader_is_served(Oid reader, Oid relid, const Bitmapset *columns);

/* ---- For this folder ---- */

/* Does the relation's log leave out any of these columns? */
extern bool changelog_omits(Oid relid, const Bitmapset *columns);

typedef struct Omission
{
	Bitmapset *columns;
	bool has_no_key;		   /* it is not indexed on the primary key */
	FullTransactionId widened; /* the last to make it log more columns, or invalid */
	Bitmapset *former;		   /* what rows before that may lack */
} Omission;

/* As it stands; all zero for a log that has never omitted anything. */
extern Omission omission_of(Oid relid);

/*
 * Have the log keep all that is now needed, which may wait for writers.  Returns true if
 * it keeps more than that; then call omit_more() as we commit.
 */
extern bool omit_follow(Oid relid);

/* Omit what is not needed, unless that means waiting for a lock. */
extern void omit_more(Oid relid);

/* The columns that some row of the log may lack: it omits them, or did then. */
extern Bitmapset *log_lacking(Oid relid);

/* Has the log come to keep more columns since the position? */
extern bool log_widened_since(Oid relid, const LogPosition *since);

/* The log is being dropped. */
extern void omit_forget_log(Oid relid);

/* Forget what a reader has declared, except of these relations. */
extern void needs_forget(Oid reader, const List *kept);

/* Replace what a reader has declared by what another has. */
extern void needs_move(Oid from, Oid to);

#endif
