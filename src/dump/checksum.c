/*
 * checksum.c
 *		A sum by which a restore recognises the rows of a table that was dumped.
 *
 * Dumps hold these sums, so the method must never change.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "port/pg_crc32c.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/setting.h"
#include "dump/checksum.h"
#include "dump/internal.h"

Checksum *
checksum_begin(TupleDesc desc, const List *attnums, int encoding)
{
	Checksum *checksum = palloc(sizeof(Checksum));

	*checksum = (Checksum){.attnums = attnums,
						   .outputs = palloc(sizeof(FmgrInfo) * list_length(attnums)),
						   .encoding = encoding,
						   .guc_level = use_portable_formats(),
						   .context = AllocSetContextCreate(CurrentMemoryContext,
															"protonbase checksum",
															ALLOCSET_DEFAULT_SIZES)};
	set_meanwhile("TimeZone", "UTC0");
	set_meanwhile("bytea_output", "hex");
	set_meanwhile("lc_monetary", "C");
	set_meanwhile("search_path", "");
	set_meanwhile("quote_all_identifiers", "off");
	for (int i = 0; i < list_length(attnums); i++)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(desc, list_nth_int(attnums, i) - 1)->atttypid,
						  &function, &is_varlena);
		fmgr_info(function, &checksum->outputs[i]);
	}
	return checksum;
}

void
checksum_add(TupleTableSlot *row, void *arg)
{
	Checksum *checksum = arg;
	MemoryContext caller = MemoryContextSwitchTo(checksum->context);
	pg_crc32c crc;

	INIT_CRC32C(crc);
	for (int i = 0; i < list_length(checksum->attnums); i++)
	{
		NullableDatum column = row_value(row, list_nth_int(checksum->attnums, i));
		char *text;

		COMP_CRC32C(crc, column.isnull ? "n" : "v", 1);
		if (column.isnull)
			continue;
		text = OutputFunctionCall(&checksum->outputs[i], column.value);
		if (GetDatabaseEncoding() != PG_SQL_ASCII)
			text = pg_server_to_any(text, (int) strlen(text), checksum->encoding);
		COMP_CRC32C(crc, text, strlen(text) + 1);
	}
	FIN_CRC32C(crc);

	/* A CRC is linear, so without this, edits to two rows would often cancel. */
	checksum->sum += (uint64) murmurhash32(crc) << 32 | crc;
	checksum->rows++;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(checksum->context);
}

void
checksum_end(Checksum *checksum)
{
	AtEOXact_GUC(false, checksum->guc_level);
	MemoryContextDelete(checksum->context);
}
