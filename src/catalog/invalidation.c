/*
 * invalidation.c
 *		Passing the server's relation cache invalidations to our own caches.
 *
 * The server has ten slots for such callbacks, for itself and all extensions together,
 * and ends a session that asks for one more.  So we take a single slot.
 */
#include "postgres.h"

#include "utils/inval.h"

#include "catalog/extension.h"

static void (*listeners[8])(Oid relid);
static size_t nlisteners = 0;

static void
tell_listeners(Datum arg, Oid relid)
{
	for (size_t i = 0; i < nlisteners; i++)
		listeners[i](relid);
}

/* Call while the library loads.  The listener must not read the catalogs. */
void
on_relation_change(void (*listener)(Oid relid))
{
	if (nlisteners == lengthof(listeners))
		elog(FATAL, "too many listeners for changes to relations");
	if (nlisteners == 0)
		CacheRegisterRelcacheCallback(tell_listeners, (Datum) 0);
	listeners[nlisteners++] = listener;
}
