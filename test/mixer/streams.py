"""Actions on streams.  Replayed, the events of a stream give the rows of its relation.

Each read adds its events to the table "mirror", so that they count just if the stream moves.
The table "feeds" lists, in the same way, the streams that should exist.
"""

from dataclasses import dataclass

from .driver import Failure, Refused
from .world import ABSENT, UNTRACKABLE, action, final_check

LOST = "has lost changes"


@dataclass
class Stream:
    name: str
    relation: str
    # How many causes had cut the relation's log before the stream began.
    known_causes: str


def read_statement(world, stream, max_rows="NULL"):
    return f"""INSERT INTO mirror
        SELECT '{stream.name}', {world.row(stream.relation, "(data)")}, (left(op, 1) || 1)::int
        FROM protonbase.read_stream(NULL::{stream.relation}, '{stream.name}', {max_rows})"""


async def read(session, world, stream, sql):
    """Runs `sql`, which may find the stream's changes lost only if something cut the log."""
    try:
        return await session.run(sql, LOST, *world.absent(stream.relation))
    except Refused as refusal:
        if refusal.is_among([LOST]):
            world.expect_cause(session, stream.relation, stream.known_causes, refusal, cuts=True)
            world.streams.pop(stream.name, None)
        raise


async def differences(session, world, stream):
    """Reads to the end, and returns the rows by which the mirror differs from the relation."""
    sql = f"""{read_statement(world, stream)};
        SELECT left(data, 60), sum(sign)
        FROM (SELECT data, sign FROM mirror WHERE stream = '{stream.name}' UNION ALL
              SELECT {world.row(stream.relation)}, -1 FROM {stream.relation} r) both_sides
        GROUP BY data HAVING sum(sign) <> 0"""
    return await read(session, world, stream, sql)


def expect_none(world, stream, rows):
    if rows:
        raise Failure(f"the events of {stream.name} differ from {stream.relation}: {rows}")
    world.counts["streams compared"] += 1


@action(3, optional=False)
async def create_stream(session, world):
    name, relation = (
        world.dice.name("stream"),
        session.dice.choice(world.tables + list(world.columns)),
    )
    create = f"SELECT protonbase.create_stream('{name}', '{relation}', initial_rows => true)"
    if relation in world.tables and not session.keeps_snapshot and session.dice.chance(0.3):
        create = f"""LOCK {relation} IN SHARE MODE; {create.replace("true", "false")};
                     INSERT INTO mirror SELECT '{name}', {world.row(relation)}, 1 FROM {relation} r"""
    [(known,)] = await session.run(world.count_causes(relation, cuts=True))
    world.streams[name] = Stream(name, relation, known)
    await session.run(f"{create}; INSERT INTO feeds VALUES ('{name}')", *ABSENT, *UNTRACKABLE)


def recent_stream(session, world):
    return session.dice.choice(list(world.streams.values())[-4:])


@action(6, optional=False)
async def read_stream(session, world):
    if world.streams:
        stream, max_rows = recent_stream(session, world), session.dice.choice(["NULL", 1, 3])
        await read(session, world, stream, read_statement(world, stream, max_rows))


@action(12, own_transaction=True, optional=False)
async def check_stream(session, world):
    if world.streams:
        stream = recent_stream(session, world)
        rows = await differences(session, world, stream)
        if session.was_alone:
            expect_none(world, stream, rows)


@action(0.5)
async def drop_stream(session, world):
    if world.streams:
        name = recent_stream(session, world).name
        sql = f"SELECT protonbase.drop_stream('{name}'); INSERT INTO feeds VALUES ('-{name}')"
        await session.run(world.cause(session, ["bare"]) + sql, *ABSENT)


@final_check
async def streams_are_whole(session, world):
    feeds = {name for (name,) in await session.run("TABLE feeds")}
    for name, stream in list(world.streams.items()):
        if name in feeds and f"-{name}" not in feeds:
            try:
                expect_none(world, stream, await differences(session, world, stream))
            except Refused as refusal:
                if refusal.is_among(["does not exist"]):
                    world.expect_cause(session, stream.relation, stream.known_causes, refusal, True)
