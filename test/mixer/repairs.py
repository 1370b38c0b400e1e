"""Actions that put rows back.  A table is then as it was, unless another session wrote it."""

import json

from .driver import Failure
from .past import ENDED, RETRY, ROWS, expect_same, read
from .world import ABSENT, KEYS, action
from .writes import REFUSALS, WRITES, statement

# Today's definition of a table may not take its former rows.
UNFIT = (*REFUSALS, "0A000", "22", "could lose their values", "keeps no history")
UNFIT += ("because concurrent transaction", "the condition meets updated rows")


def latest_sample(session, world):
    samples = [sample for sample in world.samples[-8:] if sample.relation in world.tables]
    return session.dice.choice(samples) if samples else None


def lasting(world, table, rows):
    return [{column: row[column] for column in world.columns[table]} for row in rows]


@action(4)
async def restore_sample(session, world):
    if not (sample := latest_sample(session, world)):
        return
    table, limit = sample.relation, session.dice.choice([KEYS, KEYS // 2])
    condition = "true" if limit == KEYS else f"id < {limit}"
    [(rows,)] = await session.run(
        f"""SELECT protonbase.restore('{table}', '{sample.instant}', '{condition}');
            SELECT {ROWS} FROM {table} r WHERE {condition}""",
        *ENDED,
        *RETRY,
        *UNFIT,
    )
    # An older snapshot, or a concurrent writer, rightly leaves other rows.
    if session.was_alone and not session.in_transaction():
        expected = [row for row in sample.rows if condition == "true" or row["id"] < limit]
        expect_same(
            world, sample, *(lasting(world, table, r) for r in (expected, json.loads(rows)))
        )
        world.counts["tables restored"] += 1


@action(4, own_transaction=True)
async def write_and_undo(session, world):
    """Other sessions may come between.  If none has changed the table, it is as before."""
    table = session.dice.choice(world.tables)
    contents = f"(SELECT array_agg({world.row(table)} ORDER BY {world.row(table)}) FROM {table} r)"
    write = statement(session.dice, session.dice.choice(WRITES), table)
    session.keeps_snapshot = True
    await session.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    [(before,)] = await session.run(f"SELECT {contents}", *ABSENT)
    [(xid, after)] = await session.run(
        f"{write}; SELECT pg_current_xact_id(), {contents}", *REFUSALS
    )
    await session.run("COMMIT", *REFUSALS)
    await session.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    [(found,)] = await session.run(f"SELECT {contents}", *ABSENT)
    [(left,)] = await session.run(
        f"SELECT protonbase.undo('{xid}'); SELECT {contents}",
        "cannot undo transaction",
        *ENDED,
        *RETRY,
        *UNFIT,
    )
    if found == after and left != before:
        raise Failure(f"undoing {xid} took {table} from {after} to {left}, not to {before}")
    world.counts["transactions undone"] += 1


@action(3)
async def diff_samples(session, world):
    """A sample and its difference from a later one add up to that."""
    if not (last := latest_sample(session, world)):
        return
    table = last.relation
    first = session.dice.choice(
        [s for s in world.samples if s.relation == table and s.instant <= last.instant]
    )
    key = session.dice.choice([None, session.dice.randrange(KEYS)])
    sql = f"""SELECT left(op, 1), to_jsonb(data)
              FROM protonbase.diff(NULL::{table}, '{first.instant}', '{last.instant}')
              WHERE {"true" if key is None else f"(data).id = {key}"}"""
    events = await read(session, world, first, sql)
    came, went = ([json.loads(row) for op, row in events if op == sign] for sign in "+-")
    sides = [
        [r for r in s if key in (None, r["id"])] for s in (last.rows + went, first.rows + came)
    ]
    expect_same(world, last, *(lasting(world, table, rows) for rows in sides))
