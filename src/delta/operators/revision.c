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

/* rewind.c keeps one set of rows for a scan, so the old version is that of a copy. */
static TableScan *
scan_for_version(Evaluation *eval, TableScan *scan, Version version)
{
	TableScan *copy;

	if (version == VERSION_NEW)
		return scan;
	copy = evaluation_note(eval, findings_of(eval, &scan->op), sizeof(TableScan));
	*copy = *scan;
	return copy;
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

bool
emit_revised(TableScan *scan, const Change *change, Select *select, Version version,
			 Rows *rows)
{
	Evaluation *eval = select->eval;
	Revision *revision = revision_of(eval, change);
	Delta *lead;

	if (revision->former != NULL && version == VERSION_OLD)
	{
		*rows = emit_overlaid(scan_for_version(eval, scan, version), select,
							  revision->former);
		return true;
	}
	if (revision->lead == NULL)
		return false;

	/* Without a delta, the two versions can share what is found out about them. */
	if (delta_size(change->delta) == 0)
		version = VERSION_NEW;
	lead = scan_delta(eval, scan, lead_over(eval, change, version));
	*rows = delta_size(lead) > 0 ?
				emit_rewound(scan_for_version(eval, scan, version), select, lead) :
				scan_emit_table(scan, select);
	return true;
}
