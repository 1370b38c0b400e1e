"""Actions on the past.  It equals what was read at the time, unless something has ended it."""

import json
from collections import Counter
from dataclasses import dataclass

from .driver import Failure, Refused
from .world import ABSENT, KEYS, action, final_check

ENDED = ("is before the history", "has no history", "has been cut")
RETRY = ("due to a concurrent change", "has changed since the query was parsed")

ROWS = "coalesce(jsonb_agg(to_jsonb(r.*)), '[]')"


@dataclass
class Sample:
    relation: str
    instant: str
    rows: list[dict]
    # How many causes had ended the relation's history before that instant.
    known_causes: str


async def take_sample(session, world, relation, source, instant):
    """The sample, or None if the relation need not have a history and has none."""
    has_history = f"""EXISTS (SELECT FROM protonbase.tables WHERE history_since <= now()
                              AND table_name = '{relation}'::regclass
                              AND history_retention > '0')"""
    may_lack = relation == "bare" or relation in world.views or relation in world.forgetful
    rows = await session.run(
        f"""SELECT {instant}, (SELECT {ROWS} FROM {source} r), ({world.count_causes(relation)})
            WHERE {has_history if may_lack else "true"}""",
        *ENDED,
        *ABSENT,
        *RETRY,
    )
    return Sample(relation, rows[0][0], json.loads(rows[0][1]), rows[0][2]) if rows else None


@action(14, own_transaction=True, optional=False)
async def sample_present(session, world):
    """In a race, it takes a lock to keep the rows from changing."""
    racing = world.driver.racing
    relation = session.dice.choice(world.tables + ([] if racing else list(world.columns)))
    if racing:
        await session.run(f"BEGIN; LOCK {relation} IN SHARE MODE")
    sample = await take_sample(session, world, relation, relation, "clock_timestamp()")
    if sample and (racing or session.was_alone):
        world.samples.append(sample)


@action(4, own_transaction=True, optional=False)
async def sample_latest_past(session, world):
    """The answer for an instant never changes, even if commits were under way at the time."""
    if (table := session.dice.choice(world.tables)) == "bare":
        return
    [(known,)] = await session.run(world.count_causes(table))
    source = f"protonbase.as_of(NULL::{table}, now())"
    if sample := await take_sample(session, world, table, source, "now()"):
        sample.known_causes = known
        world.samples.append(sample)


def past_query(dice, world, sample):
    """One of the ways to read the sample again, and the rows that it should give."""
    relation, instant = sample.relation, f"'{sample.instant}'::timestamptz"
    as_of = f"SELECT {ROWS} FROM protonbase.as_of(NULL::{relation}, {instant}) r"
    versions = f"""SELECT {ROWS.replace("r.*", "data")}
                   FROM protonbase.versions(NULL::{relation}, {instant}, {instant})"""
    forms = [(as_of, sample.rows), (versions, sample.rows)]
    for column in [column for column in world.columns[relation] if column in ("id", "a")]:
        key = dice.randrange(KEYS if column == "id" else 5)
        rows = [row for row in sample.rows if row[column] == key]
        forms.append((f"{as_of} WHERE {column} = {key}", rows))
    return dice.choice(forms)


def expect_same(world, sample, expected, actual):
    """Compares the columns that the relation had then and has now, less what was erased."""
    if world.erased and sample.relation in world.views:
        return
    if erased := world.erased.get(sample.relation):
        expected, actual = (
            [r for r in rows if r["id"] not in erased] for rows in (expected, actual)
        )
    shared = sorted(expected[0].keys() & actual[0].keys()) if expected and actual else []
    if sample.relation in world.excluding:
        shared = [column for column in shared if column in world.columns[sample.relation]]
    then, now = (Counter(str([r[c] for c in shared]) for r in rows) for rows in (expected, actual))
    if then != now:
        raise Failure(
            f"the past of {sample.relation} at {sample.instant} has changed: of {shared}, "
            f"it lacks {list((then - now).elements())} and has {list((now - then).elements())}"
        )
    world.counts["pasts compared"] += 1


async def read(session, world, sample, sql):
    """Runs `sql`, which may find the history ended only if something has ended it since."""
    ended = (*ENDED, *world.absent(sample.relation))
    try:
        return await session.run(sql, *ended, *RETRY)
    except Refused as refusal:
        if refusal.is_among(ended):
            world.expect_cause(session, sample.relation, sample.known_causes, refusal)
            world.samples = [other for other in world.samples if other is not sample]
        raise


async def check_sample(session, world, sample):
    sql, expected = past_query(session.dice, world, sample)
    [(rows,)] = await read(session, world, sample, sql)
    expect_same(world, sample, expected, json.loads(rows))


@action(8, optional=False)
async def read_past(session, world):
    if world.samples:
        await check_sample(session, world, session.dice.choice(world.samples[-12:]))


@action(3, own_transaction=True)
async def read_in_the_past(session, world):
    if world.samples:
        sample = session.dice.choice(world.samples[-12:])
        sql = f"SET LOCAL protonbase.as_of = '{sample.instant}'; SELECT {ROWS} FROM {sample.relation} r"
        [(rows,)] = await read(session, world, sample, sql)
        expect_same(world, sample, sample.rows, json.loads(rows))


@action(3)
async def replay_changes(session, world):
    """A sample and the changes up to a later one add up to that."""
    if not world.samples:
        return
    last = session.dice.choice(world.samples[-6:])
    earlier = [
        s for s in world.samples if s.relation == last.relation and s.instant <= last.instant
    ]
    first = session.dice.choice(earlier)
    sql = f"""SELECT left(op, 1), to_jsonb(data) FROM protonbase.changes(
                  NULL::{first.relation}, '{first.instant}', '{last.instant}')"""
    events = await read(session, world, first, sql)
    came, went = ([json.loads(row) for op, row in events if op == sign] for sign in "+-")
    lasting = world.columns[first.relation]
    before, after = first.rows + came, last.rows + went
    expect_same(world, last, *([{c: r[c] for c in lasting} for r in rs] for rs in (after, before)))


@final_check
async def pasts_are_unchanged(session, world):
    for sample in list(world.samples):
        try:
            await check_sample(session, world, sample)
        except Refused:
            world.counts["pasts ended"] += 1
