/*
 * omitted.c
 *		The relations whose rows a run of pg_dump was told to leave out.
 *
 * The leader declares them by holding locks, which nobody waits for.  Those are named
 * after the snapshot that it shares with its workers.  With --snapshot several runs may
 * share one, and a worker then leaves out only what all of their leaders do.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/proc.h"

#include "compat.h"
#include "dump/omitted.h"

/* Added to an Omitted, to keep clear of users' advisory locks, which have 1 or 2 here. */
#define LOCK_SPACE 0x7200

/* The snapshot that was last taken over, and by which of our transactions. */
static uint32 imported[2];
static LOCKTAG importer;

static LOCKTAG
our_transaction(void)
{
	VirtualTransactionId vxid;
	LOCKTAG tag;

	GET_VXID_FROM_PGPROC(vxid, *MyProc);
	SET_LOCKTAG_VIRTUALTRANSACTION(tag, vxid);
	return tag;
}

/* A snapshot's ID begins with the virtual ID of the transaction that exported it. */
void
omitted_note_snapshot(const char *id)
{
	char *rest;

	imported[0] = (uint32) strtoul(id, &rest, 16);
	imported[1] = *rest == '-' ? (uint32) strtoul(rest + 1, NULL, 16) : 0;
	importer = our_transaction();
}

/* Every leader holds that of InvalidOid. */
static LOCKTAG
tag_of(Oid relid, Omitted what)
{
	LOCKTAG ours = our_transaction();
	bool has_imported = ours.locktag_field2 == importer.locktag_field2;
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, has_imported ? imported[0] : ours.locktag_field1,
						 has_imported ? imported[1] : ours.locktag_field2, relid,
						 LOCK_SPACE + what);
	return tag;
}

void
omitted_declare(Oid relid, Omitted what)
{
	LOCKTAG tag = tag_of(relid, what);

	(void) LockAcquire(&tag, AccessShareLock, false, false);
}

void
omitted_lead(void)
{
	omitted_declare(InvalidOid, OMITTED_NOTHING);
}

static bool
we_declared(Oid relid, Omitted what)
{
	LOCKTAG tag = tag_of(relid, what);

	return compat_lock_held(&tag, AccessShareLock);
}

static int
others_that_declared(Oid relid, Omitted what)
{
	LOCKTAG tag = tag_of(relid, what);
	int count;

	pfree(GetLockConflicts(&tag, AccessExclusiveLock, &count));
	return count;
}

Omitted
omitted_of(Oid relid)
{
	int leaders;
	int all;

	if (we_declared(InvalidOid, OMITTED_NOTHING))
		return we_declared(relid, OMITTED_ALL)	? OMITTED_ALL :
			   we_declared(relid, OMITTED_PAST) ? OMITTED_PAST :
												  OMITTED_NOTHING;
	if ((leaders = others_that_declared(InvalidOid, OMITTED_NOTHING)) == 0)
		return OMITTED_NOTHING;
	if ((all = others_that_declared(relid, OMITTED_ALL)) >= leaders)
		return OMITTED_ALL;
	return all + others_that_declared(relid, OMITTED_PAST) >= leaders ? OMITTED_PAST :
																		OMITTED_NOTHING;
}
