/*
 * compat.h
 *		Every difference between the server versions that we support.
 *
 * Code elsewhere is written against the newest interface, or against a
 * compat_ wrapper where a macro cannot bridge the gap.
 */
#ifndef PROTONBASE_COMPAT_H
#define PROTONBASE_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "protonbase_ivm supports PostgreSQL 15 to 18"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* ---- Catalogs and privileges ---- */

#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "utils/acl.h"

static inline bool
compat_owns_relation(Oid relid, Oid role)
{
#if PG_VERSION_NUM >= 160000
	return object_ownercheck(RelationRelationId, relid, role);
#else
	return pg_class_ownercheck(relid, role);
#endif
}

/* Build an index quietly, with no check of privileges or of open scans. */
static inline ObjectAddress
compat_define_index(Oid relid, IndexStmt *stmt)
{
	return DefineIndex(relid, stmt, InvalidOid, InvalidOid, InvalidOid,
#if PG_VERSION_NUM >= 160000
					   -1,
#endif
					   false, false, false, false, true);
}

/* ---- Table access and triggers ---- */

/* ---- Time travel ---- */

/* ---- Query trees and planning ---- */

/* ---- Refresh and DDL ---- */

/* ---- Workers and shared memory ---- */

#endif
