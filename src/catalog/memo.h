/*
 * memo.h
 *		Rows of our catalogs that this transaction has looked up by OID.
 */
#ifndef PROTONBASE_MEMO_H
#define PROTONBASE_MEMO_H

#include "access/htup.h"

typedef struct Memo Memo;

/*
 * The memo for this key.  If it still says what the latest rows would, returns true, with
 * a copy of the row, or NULL, in "row".  Otherwise look the row up, and fill the memo in.
 */
extern bool memo_recall(Oid table, Oid key, Memo **memo, HeapTuple *row);

/* Keep a copy of the row, or the lack of one, until the transaction ends at the latest.
 */
extern void memo_fill(Memo *memo, HeapTuple row);

#endif
