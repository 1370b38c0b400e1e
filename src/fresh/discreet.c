/*
 * discreet.c
 *		Working as a view's owner, on tables that the current user may have no right to.
 *
 * An error or a notice could quote their rows, so those are for the owner alone.  That
 * holds between views too: whoever may read one can build another on it, and own that.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/setting.h"
#include "compat.h"
#include "fresh/internal.h"

/* Are we at work for a user who is not the owner? */
static bool is_discreet = false;

bool
error_interrupts(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_TRANSACTION_ROLLBACK ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES ||
		   category == ERRCODE_OPERATOR_INTERVENTION ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

/* A function may raise any code, but then the whole message is a parameter. */
static bool
quotes_no_row(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_OVER_BUDGET ||
		   (error_interrupts(error) && error->message_id != NULL &&
			strcmp(error->message_id, "%s") != 0);
}

/* In the place of the error that is being handled.  Must not read the catalogs. */
static void
raise_discreetly(const char *view)
{
	ErrorData *error = CopyErrorData();

	FlushErrorState();
	if (quotes_no_row(error))
	{
		error->detail = error->hint = error->context = error->internalquery = NULL;
		error->internalpos = 0;
		error->output_to_client = whereToSendOutput == DestRemote;
		ReThrowError(error);
	}
	ereport(
		ERROR,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg("cannot read materialized view \"%s\" fresh, because its query fails",
				view),
		 errdetail_log("%s", error->detail_log ? error->detail_log : error->message),
		 errhint(
			 "Its owner, and the server log, get the cause.  To read the stored rows, "
			 "SET " FRESH_READS_SETTING " = off.")));
}

/*
 * A query or a policy may choose its rows by current_setting('app.tenant').  It finds
 * what a background refresh would: the value of the server or the database, or none.
 */
void
hide_readers_settings(void)
{
	struct config_generic **settings;
	int count;

	if (!is_discreet)
		return;
	settings = compat_all_settings(&count);
	for (int i = 0; i < count; i++)
	{
		const struct config_generic *setting = settings[i];
		const char *shared;

		if (!(setting->flags & GUC_CUSTOM_PLACEHOLDER) ||
			setting->source <= PGC_S_DATABASE)
			continue;
		shared = setting->reset_source <= PGC_S_DATABASE ?
					 GetConfigOptionResetString(setting->name) :
					 NULL;
		set_meanwhile(setting->name, shared ? shared : "");
	}
}

/*
 * client_min_messages would not stop INFO, nor a function that sets it back, so the
 * client is sent nothing meanwhile.  If the session is terminated, only the log says why.
 */
static void
work_discreetly(const char *view, void (*action)(void *), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	CommandDest client = whereToSendOutput;
	bool was_discreet = is_discreet;

	whereToSendOutput = DestNone;
	is_discreet = true;
	PG_TRY();
	{
		action(arg);
	}
	PG_CATCH();
	{
		whereToSendOutput = client;
		is_discreet = was_discreet;
		MemoryContextSwitchTo(context);
		raise_discreetly(view);
	}
	PG_END_TRY();
	whereToSendOutput = client;
	is_discreet = was_discreet;
}

void
work_as_owner(Oid view, void (*action)(void *), void *arg)
{
	const char *name =
		compat_owns_relation(view, GetUserId()) ? NULL : get_rel_name(view);
	Caller caller = become_owner_to_read(view);

	/* It would send an error to the client before we could catch it. */
	if (ExitOnAnyError)
		set_meanwhile("exit_on_error", "off");
	if (name == NULL)
		action(arg);
	else
		work_discreetly(name, action, arg);
	become_caller(caller);
}
