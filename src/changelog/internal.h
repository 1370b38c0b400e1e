/*
 * internal.h
 *		What the files of this folder share.  docs/change-log.md explains the design.
 */
#ifndef PROTONBASE_CHANGELOG_INTERNAL_H
#define PROTONBASE_CHANGELOG_INTERNAL_H

#include "access/genam.h"
#include "nodes/execnodes.h"

#include "catalog/extension.h"
#include "changelog/changelog.h"

/* A log has these columns, then one for each attribute number of its relation. */
#define LOG_XID 1
#define LOG_COMMAND 2
#define LOG_SIGN 3
#define LOG_PACK 4
#define LOG_HEADER 4

#define LOG_NAME_FORMAT "log_%u"

/* Signs besides +1 and -1 */
#define SIGN_CUT 0	 /* stands for changes that the log does not hold */
#define SIGN_PACK 2	 /* holds other rows */
#define SIGN_VALUE 3 /* holds a large value that packed rows refer to */

/* init.c: settings */
extern int default_retention; /* seconds */
extern int max_log_size;	  /* kilobytes */

/* state.c: the tables of changelog.sql.  A NULL snapshot reads the latest rows. */
typedef struct LogRow
{
	Oid relid;
	Oid log;
	TimestampTz pruned_until;
	FullTransactionId pruned_xid;
	bool active;
} LogRow;

typedef struct MemberRow
{
	Oid relid;
	Oid member;
	Oid filenode;
} MemberRow;

typedef struct BreakRow
{
	Oid relid;
	bool is_cut;
	FullTransactionId xid;
} BreakRow;

typedef struct CommitRow
{
	FullTransactionId xid;
	TimestampTz committed_at;
	TimestampTz settled;
	Oid relid;
} CommitRow;

extern LogRow *state_log(Oid relid, Snapshot snapshot);
extern void state_put_log(const LogRow *row);
extern void state_forget_log(Oid relid);
extern List *state_members(Oid relid);
extern List *state_memberships(Oid member);
extern void state_put_member(Oid relid, Oid member, Oid filenode);
extern void state_forget_member(Oid relid, Oid member);
extern List *state_breaks(Oid relid, Snapshot snapshot);
extern void state_add_break(Oid relid, bool is_cut);
extern void state_add_break_by(Oid relid, FullTransactionId xid, bool is_cut);

/* Locks on a tracked relation that no writer waits for; held until commit. */
typedef enum LogLock
{
	LOG_LOCK_DORMANT = 0x7001, /* writers that log nothing, against activation */
	LOG_LOCK_HOLD,			   /* new readers, against a pruner or untracking */
	LOG_LOCK_SHAPE,			   /* reading, against ATTACH and DETACH */
	LOG_LOCK_READER,		   /* a reader that may move, against being abandoned */
	LOG_LOCK_PREPARED,		   /* COMMIT PREPARED, against adoption; has no relation */
	LOG_LOCK_CAUSES,		   /* deleting the causes of cuts, against another */
	LOG_LOCK_OMIT			   /* writers that omit columns, against a need for those */
} LogLock;

extern void log_lock(Oid relid, LogLock lock, LOCKMODE mode);
extern bool log_try_lock(Oid relid, LogLock lock, LOCKMODE mode);
extern void log_unlock(Oid relid, LogLock lock, LOCKMODE mode);

/* cache.c: what each backend remembers of that state */
typedef struct Log
{
	Oid table; /* InvalidOid if the relation is not tracked */
	bool active;
	bool is_explicit;	 /* history_is_explicit() */
	bool has_no_history; /* its own history_retention is zero */
	bool excludes;		 /* history_excluded() is not empty */
	bool omits;			 /* log_omitted() is not empty */
	FullTransactionId newest_break;
} Log;

/* How the rows of a table reach the log of a relation that it is a member of. */
typedef struct Route
{
	Oid relid;
	int natts; /* of that relation, or -1 if the log's columns do not fit */
	AttrNumber source[FLEXIBLE_ARRAY_MEMBER]; /* the table's column for each, or 0 */
} Route;

#define ROUTE_SIZE(natts) (offsetof(Route, source) + sizeof(AttrNumber) * Max(natts, 0))

extern void cache_init(void);
extern Log log_of(Oid relid);
extern Relation log_open(Oid relid, LOCKMODE lockmode);
extern Bitmapset *log_omitted(Oid relid);
extern List *routes_of(Relation table);
extern bool log_is_whole(Oid relid);

/* layout.c: the columns of a log */
extern Oid layout_create(Oid relid);
extern bool layout_fits(Oid relid, Oid log);
extern bool layout_can_follow(Oid relid, Oid log);
extern List *layout_follow(Oid relid, Oid log);
extern void layout_set_default(Oid log, AttrNumber attnum, Datum value);
extern Route *layout_route(Relation table, Oid relid, Oid log);

/* columns.c: follow a change to the columns or the key of a tracked relation. */
extern void columns_follow(const Alteration *alteration, const ColumnChanges *changes);

/* convert.c: new values in all rows of a log */
typedef struct Conversion Conversion;

/*
 * Take the rows out of a log, and compute "targets" in each: TargetEntries, numbered by
 * column, on rows of the relation as "input" describes them.  A row on which one fails
 * becomes a cut, or with "fails_to_null" gets nulls.  The caller has locked the relation
 * exclusively, and is to give the empty log the new types before putting the rows back.
 */
extern Conversion *conversion_begin(Oid relid, TupleDesc input, const List *targets,
									bool fails_to_null);
extern void conversion_end(Conversion *conversion);

/* index.c: its indexes */
typedef enum IndexKind
{
	INDEX_ON_XID,
	INDEX_ON_KEY,
	INDEX_ON_VALUES
} IndexKind;

extern IndexKind log_index_kind(Oid index);
extern void log_create_indexes(Oid relid, Oid log);
extern void log_index_key(Oid relid, Oid log);
extern void log_unindex_column(Oid log, AttrNumber attnum);
extern Oid log_xid_index(Relation log);
extern Oid log_key_index(Relation log);
extern Oid log_value_index(Relation log);

/* hierarchy.c: which tables make up a relation */
extern bool has_own_rows(Oid relid);
extern bool uses_access_method(Oid relid);

/* track.c */
extern bool track_is_needed(Oid relid);
extern void track_as_needed(Oid relid);
extern void track_activate(Oid relid);
extern void track_restart(Oid relid, const char *cause);
extern bool track_is_whole(Oid relid);
extern void track_later(List *relids);
extern void track_deferred(void);
extern void track_before_commit(void);
extern void track_end_transaction(void);

/* break.c */
extern void log_break(Oid relid);
extern void log_cut(Oid relid, const char *cause);
extern void log_end_history(Oid relid);
extern bool log_was_overtaken(Oid relid, Snapshot snapshot);
extern bool log_outran(Oid relid, Snapshot snapshot);
extern bool log_fits_snapshot(Oid relid, Snapshot snapshot);
extern void breaks_end_transaction(void);

/*
 * cause.c.  A cause is a clause that can follow "because", and shows no value of a row.
 * The victim of a cut is one reader, the relation itself for just its history, or all.
 */
#define CUT_FOR_ALL InvalidOid
#define CAUSE_MIDWAY "it was used in the middle of a change to its columns"
#define CAUSE_UNSEEN_DDL "it was altered unseen, as when protonbase_ivm is not loaded"

/* Keep the cause of a cut that our transaction makes.  Never waits. */
extern void cause_record(Oid relid, Oid victim, const char *cause);

/* The same for all, with a warning: the user has not asked to lose history. */
extern void cause_announce(Oid relid, const char *cause);

/* A new log begins: give its first cut the cause that ended the one before, if any. */
extern void cause_renew(Oid relid);

/* Nothing wants the relation's log or history any more. */
extern void cause_forget(Oid relid);

/* constraints.c */
extern bool may_see_key_twice(Oid relid, Snapshot snapshot);
extern bool constraints_outran(Oid relid, Snapshot snapshot);
extern Bitmapset *unique_columns(Oid relid);

/* triggers.c and capture.c */
extern void triggers_install(Oid relid);
extern void triggers_remove(Oid relid);
extern bool triggers_are_whole(Oid relid);
extern bool triggers_are_enabled(Oid relid);
extern void capture_bind_triggers(EState *estate);
extern void capture_note_write(Relation table);
extern bool capture_settle_truncation(Relation table);
extern void capture_end_transaction(void);

/* statement.c */
extern void statement_init(void);
extern CommandId statement_boundary(CommandId least);
extern bool statement_is_settled(Oid relid, Snapshot snapshot);
extern void statement_check_settled(Oid relid, Snapshot snapshot);

/* writer.c */
extern void writer_write_change(LogWriter *writer, TupleTableSlot *old,
								TupleTableSlot *new);
extern void writer_show(LogWriter *writer);
extern LogWriter *writer_open_route(const Route *route);
extern void writer_write_cut(Oid relid);
extern void writer_log_table(Relation table, Oid relid, int sign);
extern bool log_has_room(Oid relid, Relation table, int copies);
extern int64 log_bytes(Relation log);

/* append.c: batches of rows for one log */
typedef struct Appender Appender;

typedef enum AppendMode
{
	APPEND_NEW,		/* changes of our own, which may be packed */
	APPEND_COPY,	/* rows of any transaction, as they are */
	APPEND_FROZEN,	/* likewise, into new storage, for every snapshot to see */
	APPEND_REPACKED /* likewise, but unpacked rows, which may be packed */
} AppendMode;

extern Appender *appender_open(Relation log, AppendMode mode);
extern void appender_add(Appender *appender, Datum *values, bool *isnull);
extern void appender_add_referring(Appender *appender, const Datum *values,
								   const bool *isnull);
extern void appender_add_value(Appender *appender, const Datum *values,
							   const bool *isnull, AttrNumber column, Datum origin);
extern void appender_show(Appender *appender);
extern void appender_close(Appender *appender);
extern void append_cut(Relation log, FullTransactionId xid, int32 command);

/* pack.c.  An Unpacker starts out zeroed. */
typedef struct Unpacker
{
	TupleTableSlot *stored;
	TupleTableSlot *row;
	char *aligned;
	Size size;
	Size offset;
} Unpacker;

extern void unpack_begin(Unpacker *unpacker, TupleTableSlot *stored);
extern TupleTableSlot *unpack_next(Unpacker *unpacker);
extern void unpack_end(Unpacker *unpacker);

/* position.c */
struct LogPosition
{
	FullTransactionId xmax; /* this and later transactions are unseen */
	FullTransactionId own;	/* seen up to "command", if valid */
	int32 command;
	int nxip;
	FullTransactionId xip[FLEXIBLE_ARRAY_MEMBER]; /* unseen; ascending */
};

extern int32 log_command(CommandId command);
extern bool position_sees(const LogPosition *position, FullTransactionId xid,
						  int32 command);
extern bool position_covers(const LogPosition *position, const LogPosition *other);
extern FullTransactionId position_horizon(const LogPosition *position);
extern FullTransactionId widen_xid(TransactionId xid, FullTransactionId near);

/* cursor.c: rows of a log */
typedef struct LogCursor
{
	Relation log;
	Relation index;
	Snapshot snapshot;
	IndexScanDesc scan;
	int nkeys;
	const LogPosition *since; /* if set, "step" counts its ranges of transactions */
	int step;
	bool positioned;
	bool index_only; /* set before the first seek, for cursor_next_entry() */
	int64 nstored;	 /* stored rows so far */
	Unpacker unpacker;

	/* Large values are found in all columns of the relation, or else just in these. */
	bool is_selective;
	const Bitmapset *columns;
	MemoryContext large_values;

	/* The current row, and its header */
	TupleTableSlot *stored;
	TupleTableSlot *row; /* the same, or one from its pack */
	FullTransactionId xid;
	int32 command;
	int sign;
} LogCursor;

extern void cursor_open(LogCursor *cursor, Relation log, Oid index, Snapshot snapshot);
extern void cursor_seek_unseen(LogCursor *cursor, const LogPosition *since);
extern void cursor_seek_transaction(LogCursor *cursor, FullTransactionId xid,
									int32 command);
extern void cursor_seek_key(LogCursor *cursor, const Datum *key, int nkeys, ScanKey keys);
extern void cursor_seek_keyless(LogCursor *cursor, FullTransactionId after);
extern bool cursor_has_key(LogCursor *cursor, ScanKey keys, int nkeys);
extern bool cursor_next_entry(LogCursor *cursor);
extern bool cursor_next_stored(LogCursor *cursor);
extern bool cursor_next_packed(LogCursor *cursor);
extern bool cursor_next(LogCursor *cursor);
extern bool cursor_skim_packed(LogCursor *cursor);
extern bool cursor_skim(LogCursor *cursor);
extern void cursor_close(LogCursor *cursor);

/* compact.c */
extern void log_unpack_for_key(Oid relid, const List *attnums);

/* visit.c */
extern void visit_logs(bool (*visit)(Oid relid, void *arg), void *arg);

/* reader.c */
typedef struct Reader
{
	Oid oid;
	List *inputs;
	LogPosition *position; /* may be NULL */
} Reader;

extern List *readers_of(Oid relid);
extern bool has_readers(Oid relid);
extern bool reader_try_halt(const Reader *reader);

/* clock.c: the shared commit clock */
extern void clock_init(void);
extern TimestampTz clock_raise(TimestampTz floor);
extern TimestampTz clock_take(TimestampTz *settled);
extern TimestampTz clock_settled(void);
extern void clock_release(void);
extern void clock_wait(TimestampTz instant);

/* heartbeat.c */
extern void heartbeat_init(void);

/* On a standby: the latest time that a replayed heartbeat proves, or DT_NOBEGIN. */
extern TimestampTz heartbeat_settled(void);

/* commits.c: the commit time of each transaction */
typedef struct CommitScan
{
	Relation table;
	Relation index;
	SysScanDesc scan;
} CommitScan;

extern void commits_note(Oid relid);
extern void commits_note_erasure(Oid relid);
extern void commits_record(bool preparing);
extern void commits_end_transaction(void);
extern void commits_start_clock(void);
extern CommitRow commits_newest(List **untimed);
extern TimestampTz commit_time_of(FullTransactionId xid, Snapshot snapshot);
extern CommitScan *commit_scan_begin(Oid relid, TimestampTz after, Snapshot snapshot);
extern HeapTuple commit_scan_next(CommitScan *scan, ScanDirection direction);
extern void commit_scan_delete(CommitScan *scan, HeapTuple tuple);
extern void commit_scan_end(CommitScan *scan);

/* history.c */
extern int64 history_retention(Oid relid);
extern TimestampTz history_start(Oid relid, Snapshot snapshot);

#endif
