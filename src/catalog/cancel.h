/*
 * cancel.h
 *		Telling a cancellation of the statement from those that we bring on ourselves.
 */
#ifndef PROTONBASE_CANCEL_H
#define PROTONBASE_CANCEL_H

typedef struct CancelMark
{
	int requests;
	bool statement_is_timed;
} CancelMark;

extern CancelMark cancel_mark(void);

/*
 * If another process or statement_timeout has cancelled the statement since the mark, the
 * message of that error; else NULL.
 */
extern const char *cancel_since(CancelMark mark);

#endif
