/*
 * revision.c
 *		Scans of which neither version is what the table shows.
 *
 *		input(old) = table - lead			input(new) = table - (lead - delta)
 *		stage(old) = table under the former overlay
 *
 * So one evaluation can go on from where another, which wrote nothing, has ended.
 */
#include "postgres.h"

#include "delta/operators/revision.h"

/* What an evaluation keeps for such a scan. */
typedef struct RevisedScan
{
	TableScan old;	 /* a copy, since rewind.c keeps one set of rows for each scan */
	Delta *leads[2]; /* for each Version, in the scan's own columns and rows */
} RevisedScan;

static RevisedScan *
revised_scan(Evaluation *eval, TableScan *scan)
{
	RevisedScan *revised =
		evaluation_note(eval, findings_of(eval, &scan->op), sizeof(RevisedScan));

	revised->old = *scan;
	return revised;
}

static Delta *
lead_over(Evaluation *eval, const Change *change, Version version)
{
	Revision *revision = revision_of(eval, change);

	if (revision->leads[version] == NULL)
	{
		Delta *lead = delta_create(eval->bags, change->delta->inserted->desc);

		ledger_to_delta(revision->lead, lead);
		if (version == VERSION_NEW && delta_size(change->delta) > 0)
		{
			bag_add_all(lead->inserted, change->delta->deleted);
			bag_add_all(lead->deleted, change->delta->inserted);
			delta_net(lead);
		}
		revision->leads[version] = lead;
	}
	return revision->leads[version];
}

static Rows
emit_input(TableScan *scan, const Change *change, Select *select, Version version)
{
	Evaluation *eval = select->eval;
	RevisedScan *revised = revised_scan(eval, scan);

	/* Without a delta, the two versions can share what is found out about them. */
	if (delta_size(change->delta) == 0)
		version = VERSION_NEW;
	if (revised->leads[version] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(eval->bags->context);

		revised->leads[version] =
			scan_delta(eval, scan, lead_over(eval, change, version));
		MemoryContextSwitchTo(caller);
	}
	if (delta_size(revised->leads[version]) == 0)
		return scan_emit_table(scan, select);
	return emit_rewound(version == VERSION_NEW ? scan : &revised->old, select,
						revised->leads[version]);
}

bool
emit_revised(TableScan *scan, const Change *change, Select *select, Version version,
			 Rows *rows)
{
	Revision *revision = revision_of(select->eval, change);

	/* The step of a recursion always reads its stage as that was. */
	if (revision->former != NULL && (version == VERSION_OLD || scan->is_self))
		*rows = emit_overlaid(&revised_scan(select->eval, scan)->old, select,
							  revision->former);
	else if (revision->lead != NULL)
		*rows = emit_input(scan, change, select, version);
	else
		return false;
	return true;
}
