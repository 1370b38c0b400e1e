/*
 * restored.h
 *		The IDs of transactions that were restored from a dump.
 *
 * The ID that such a transaction had may belong to another in this cluster, now or later.
 * So logs and commits know it by an *alias*: the top bit, the former ID, and a tag that
 * tells apart transactions which had that ID in different clusters.  Every position has
 * seen all aliases, since the rows that they left were loaded by other transactions.
 */
#ifndef PROTONBASE_RESTORED_H
#define PROTONBASE_RESTORED_H

#include "changelog/changelog.h"

#define FIRST_ALIAS (UINT64CONST(1) << 63)
#define ALIAS_TAG_BITS 16

static inline bool
xid_is_alias(FullTransactionId xid)
{
	return U64FromFullTransactionId(xid) >= FIRST_ALIAS;
}

/* The ID by which users know a transaction of a log. */
static inline FullTransactionId
xid_as_shown(FullTransactionId xid)
{
	if (!xid_is_alias(xid))
		return xid;
	return FullTransactionIdFromU64((U64FromFullTransactionId(xid) - FIRST_ALIAS) >>
									ALIAS_TAG_BITS);
}

/* The aliases on record that are shown as this ID: a List of FullTransactionId *. */
extern List *restored_aliases(FullTransactionId shown, Snapshot snapshot);

/* The alias for the transaction that had this ID and commit time. */
extern FullTransactionId restored_alias(FullTransactionId shown, TimestampTz time);

#endif
