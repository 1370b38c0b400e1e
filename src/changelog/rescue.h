/*
 * rescue.h
 *		Copying the large values that logs refer to, before a rewrite moves them.
 */
#ifndef PROTONBASE_CHANGELOG_RESCUE_H
#define PROTONBASE_CHANGELOG_RESCUE_H

/* For the object-access hook: this relation is being created, perhaps for a rewrite. */
extern void rescue_before_rewrite(Oid created);

/* The member's rows are about to go or move, unlogged.  Its writers are locked out. */
extern void rescue_member(Oid relid, Oid member);

/* A member of the relation has new storage, which pg_repack gives it with no hook. */
extern void rescue_after_repack(Oid relid);

#endif
