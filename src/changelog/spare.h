/*
 * spare.h
 *		Letting a partition's rows go without logging them.
 */
#ifndef PROTONBASE_SPARE_H
#define PROTONBASE_SPARE_H

/*
 * Will this reader of a relation do without the removal of a partition's rows, now and
 * for ever?  Set at startup.  It must not wait for a lock.
 */
extern bool (*reader_spares_partition)(Oid reader, Oid relid, Oid partition);

/*
 * If nothing needs the rows of a partition that are about to leave a tracked relation,
 * end that relation's history and return true.  The caller has locked out writers.
 */
extern bool log_spare_partition(Oid relid, Oid partition);

/*
 * Do that for the partitions that DETACH is to take from a parent, which the caller has
 * locked exclusively.  Afterwards their bounds would be gone.
 */
extern void changelog_before_detach(Oid parent, Oid partition);

#endif
