/*
 * internal.h
 *		What the files of this folder share.
 */
#ifndef PROTONBASE_TIMETRAVEL_INTERNAL_H
#define PROTONBASE_TIMETRAVEL_INTERNAL_H

#include "executor/execdesc.h"
#include "nodes/extensible.h"
#include "nodes/pathnodes.h"
#include "parser/parse_node.h"

#include "timetravel/timetravel.h"

/* instant.c */
extern TimestampTz instant_from_text(const char *text);
extern TimestampTz instant_from_datum(Datum value, Oid type);
extern Snapshot past_snapshot(Relation relation, TimestampTz instant);
extern void past_report_none(Relation relation);

/* relation.c */
extern List *attnum_list(const Bitmapset *columns);

/* inner.c */
extern Query *select_query(ParseState *pstate, ParseNamespaceItem *item,
						   const Bitmapset *columns);
extern Query *relation_query(Relation relation, const Bitmapset *columns,
							 bool with_children);
extern List *inner_members(Relation relation);
extern PlannedStmt *inner_plan(Query *query);
extern QueryDesc *inner_start(PlannedStmt *plan, Snapshot snapshot, ParamListInfo params);
extern void inner_end(QueryDesc *query);

/* security.c */
extern void check_may_read_history(Relation relation);
extern List *policies_of(Relation relation);

/* session.c */
extern void session_init(void);

extern TimestampTz session_instant(void);
extern void session_refuse(const char *command);
extern int session_enter_policy(void);
extern void session_leave_policy(int outer);

/* prepare.c */
typedef enum PastSource
{
	SOURCE_NONE,
	SOURCE_UNPREPARED, /* protonbase.as_of(), as the user wrote it */
	SOURCE_INSTANT,
	SOURCE_SESSION
} PastSource;

extern void prepare_init(void);
extern PastSource past_source(const RangeTblEntry *rte, FuncExpr **call);

/* path.c, which plans the table behind a marked entry */
typedef struct PastTable
{
	PlannerInfo *root;
	RelOptInfo *rel;
	Relation relation;
	Expr *instant; /* NULL for the session's */
	bool with_children;
	List *members; /* see inner_members() */
	Bitmapset *columns;
	Bitmapset *indexed_columns;
	List *indexed_expressions; /* over our own range table entry */
} PastTable;

extern void path_init(void);

/* pushdown.c */
extern Node *without_relabeling(Node *node);
extern List *inner_conditions(PastTable *table, List *restrictions, List **values);
extern List *key_operands(Relation relation, List *conditions);

/* scan.c */
#define PAST_SCAN_NAME "AsOf"

/*
 * The members of the plan's custom_private.  Its custom_exprs are the values of
 * the inner plan's parameters, and then the instant unless it is the session's.
 */
enum
{
	SCAN_PRESENT, /* the inner plan */
	SCAN_MEMBERS, /* the tables that it was made for */
	SCAN_COLUMNS, /* the attribute numbers to read; it selects these, or all */
	SCAN_KEY,	  /* a Const or Param for each leading column of the log's key */
	SCAN_HAS_INSTANT
};

extern const CustomScanMethods past_scan_methods;

/* rewind.c */
typedef struct RowValues
{
	Datum *values;
	bool *nulls;
} RowValues;

extern Rewind *rewind_begin(TupleTableSlot *output, Relation relation, List *attnums,
							PlannedStmt *present, List *members, List *key,
							ParamListInfo params, Snapshot snapshot);
extern Rewind *rewind_whole(Relation relation, Snapshot snapshot);
extern void rewind_to(Rewind *rewind, TimestampTz instant);
extern RowValues *rewind_next_values(Rewind *rewind);

/* undo.c */
typedef struct UndoTable UndoTable;

extern UndoTable *undo_create(TupleDesc row_type, List *attnums, List *key);
extern void undo_clear(UndoTable *table);
extern bool undo_add(UndoTable *table, RowValues *row, int sign);
extern bool undo_was_inserted(UndoTable *table, RowValues *row);
extern RowValues *undo_next_deleted(UndoTable *table);
extern void undo_restart(UndoTable *table);

/* syntax.c */
extern void syntax_init(void);

#endif
