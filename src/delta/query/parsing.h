/*
 * parsing.h
 *		Values that a query makes out of text, which may name the current time.
 */
#ifndef PROTONBASE_PARSING_H
#define PROTONBASE_PARSING_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

/* A data exception of our own, after which a refresh runs the query as written. */
#define ERRCODE_TEXT_READS_CLOCK MAKE_SQLSTATE('2', '2', 'V', '0', '1')

/* How a text can make its value depend on the clock, and where in it to look. */
#define HAZARD_WORD 1	/* now, today, tomorrow or yesterday */
#define HAZARD_OFFSET 2 /* a timetz that takes today's offset from UTC */
#define HAZARD_NESTED 4 /* it is the literal of an array, a range or a row */
#define HAZARD_MARKUP 8 /* it is XML, or an XPath */

/* ---- parsing.c ---- */

typedef struct Parsing
{
	List *types;		 /* whose input functions are called */
	List *texts;		 /* what those read: each a Node ** into the expression */
	bool tolerant;		 /* a value that a domain rejects is no error */
	bool compares_times; /* a JSON path may convert a time to a timetz */
	TupleDesc record;	 /* if the text is JSON of which only these keys are read */
} Parsing;

/* The types, and all that their values are made of, each once. */
extern List *type_parts(const List *types);

/* What the node itself parses; all zero for most. */
extern Parsing node_parsing(Node *node);

/* The HAZARD_ flags that apply to its texts; 0 if no date or time is made. */
extern int parsing_hazards(Parsing parsing);

/* A copy that raises ERRCODE_TEXT_READS_CLOCK rather than parse such a text. */
extern Query *query_with_clock_checks(const Query *query);

/* ---- timeless.c ---- */

/* Does what is parsed from this value depend on the clock?  It may be of any type. */
extern bool value_reads_clock(Datum value, Oid type, int hazards);

#endif
