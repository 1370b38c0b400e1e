/*
 * triggers.c
 *		The internal triggers on a member table.  capture.c is what they call.
 *
 * A table that stands alone has statement triggers with transition tables, which
 * spill to disk, and a row trigger for logical replication, which fires no
 * statement triggers.  In a hierarchy only the statement triggers of the table
 * that a statement names would fire, so there the row trigger does it all.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "changelog/internal.h"

#define ROW_EVENTS (TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE)

typedef struct TriggerKind
{
	const char *name;
	int16 type;
	char enabled;
} TriggerKind;

static const TriggerKind kinds[] = {
	{"protonbase_insert", TRIGGER_TYPE_INSERT, TRIGGER_FIRES_ALWAYS},
	{"protonbase_update", TRIGGER_TYPE_UPDATE, TRIGGER_FIRES_ALWAYS},
	{"protonbase_delete", TRIGGER_TYPE_DELETE, TRIGGER_FIRES_ALWAYS},
	{"protonbase_replica", TRIGGER_TYPE_ROW | ROW_EVENTS, TRIGGER_FIRES_ON_REPLICA},
	{"protonbase_row", TRIGGER_TYPE_ROW | ROW_EVENTS, TRIGGER_FIRES_ALWAYS},
	{"protonbase_truncating", TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_TRUNCATE,
	 TRIGGER_FIRES_ALWAYS},
	{"protonbase_truncated", TRIGGER_TYPE_TRUNCATE, TRIGGER_FIRES_ALWAYS}};

/* Sets of those, with a bit for each. */
#define BY_STATEMENT 0x6F
#define BY_ROW 0x70

typedef struct Installed
{
	int present;
	int misfiring; /* enabled otherwise than we left them */
	Oid oid[lengthof(kinds)];
} Installed;

static Installed
installed_on(Oid relid)
{
	Relation table = try_table_open(relid, AccessShareLock);
	TriggerDesc *triggers = table ? table->trigdesc : NULL;
	Installed result = {0};

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		for (size_t k = 0; trigger->tgisinternal && k < lengthof(kinds); k++)
		{
			if (strncmp(trigger->tgname, kinds[k].name, strlen(kinds[k].name)) != 0)
				continue;
			result.present |= 1 << k;
			result.oid[k] = trigger->tgoid;
			if (trigger->tgenabled != kinds[k].enabled)
				result.misfiring |= 1 << k;
		}
	}
	if (table != NULL)
		table_close(table, NoLock);
	return result;
}

/* Capture by row is right anywhere, so a table that leaves a hierarchy keeps it. */
static int
wanted_on(Oid relid, Installed installed)
{
	if (get_rel_relkind(relid) != RELKIND_RELATION || uses_access_method(relid))
		return 0;
	return installed.present == BY_ROW || !hierarchy_is_alone(relid) ? BY_ROW :
																	   BY_STATEMENT;
}

static TriggerTransition *
transition_table(bool is_new)
{
	TriggerTransition *transition = makeNode(TriggerTransition);

	transition->name = is_new ? "new_rows" : "old_rows";
	transition->isNew = is_new;
	transition->isTable = true;
	return transition;
}

static void
create_trigger(Oid relid, const TriggerKind *kind)
{
	CreateTrigStmt *stmt = makeNode(CreateTrigStmt);
	Oid function = catalog_function("capture");
	ObjectAddress trigger;

	stmt->trigname = pstrdup(kind->name);
	stmt->row = TRIGGER_FOR_ROW(kind->type) != 0;
	stmt->timing = kind->type & TRIGGER_TYPE_TIMING_MASK;
	stmt->events = kind->type & TRIGGER_TYPE_EVENT_MASK;
	if (!stmt->row && (kind->type & (TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE)))
		stmt->transitionRels = lappend(stmt->transitionRels, transition_table(false));
	if (!stmt->row && (kind->type & (TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_INSERT)))
		stmt->transitionRels = lappend(stmt->transitionRels, transition_table(true));

	trigger =
		CreateTriggerFiringOn(stmt, NULL, relid, InvalidOid, InvalidOid, InvalidOid,
							  function, InvalidOid, NULL, true, false, kind->enabled);
	CommandCounterIncrement();
	drop_with_function(TriggerRelationId, trigger.objectId, function);
}

/* EnableDisableTrigger() would insist on a superuser. */
static void
enable_trigger(Oid relid, Oid oid, char enabled)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	HeapTuple tuple = get_catalog_object_by_oid(catalog, Anum_pg_trigger_oid, oid);

	((Form_pg_trigger) GETSTRUCT(tuple))->tgenabled = enabled;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	CacheInvalidateRelcacheByRelid(relid);
	table_close(catalog, RowExclusiveLock);
}

static void
set_triggers(Oid relid, Installed installed, int wanted)
{
	for (size_t k = 0; k < lengthof(kinds); k++)
	{
		int bit = 1 << k;

		if (wanted & ~installed.present & bit)
			create_trigger(relid, &kinds[k]);
		else if (installed.present & ~wanted & bit)
			drop_object(TriggerRelationId, installed.oid[k], 0);
		else if (installed.misfiring & bit)
			enable_trigger(relid, installed.oid[k], kinds[k].enabled);
		CommandCounterIncrement();
	}
}

/* Give a member table the triggers that it needs, enabled, and no others of ours. */
void
triggers_install(Oid relid)
{
	Installed installed = installed_on(relid);

	set_triggers(relid, installed, wanted_on(relid, installed));
}

void
triggers_remove(Oid relid)
{
	set_triggers(relid, installed_on(relid), 0);
}

bool
triggers_are_whole(Oid relid)
{
	Installed installed = installed_on(relid);

	return installed.misfiring == 0 && installed.present == wanted_on(relid, installed);
}

bool
triggers_are_enabled(Oid relid)
{
	return installed_on(relid).misfiring == 0;
}

void
changelog_restore_capture(const char *log_name)
{
	Oid relid;
	ListCell *cell;

	if (sscanf(log_name, LOG_NAME_FORMAT, &relid) == 1)
		foreach(cell, hierarchy_members(relid, ShareRowExclusiveLock))
			triggers_install(lfirst_oid(cell));
}
