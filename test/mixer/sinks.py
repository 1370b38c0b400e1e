"""Actions on sinks.  Whoever sees a sink and its view sees the same rows in both."""

from exact import difference_query

from .driver import Failure
from .world import ABSENT, COLUMNS, UNTRACKABLE, action, final_check


def sink_view(session, world):
    return session.dice.choice([v for v in world.views if world.columns[v] == list(COLUMNS)])


@action(3)
async def create_sink(session, world):
    view = sink_view(session, world)
    await session.run(
        f"""CREATE TABLE IF NOT EXISTS sink_{view} (LIKE {view});
            SELECT protonbase.create_sink('{view}', 'sink_{view}')""",
        "42710",
        "42P07",
        "23505",
        "42703",
        *ABSENT,
        *UNTRACKABLE,
    )
    await compare(session, view)


@action(1)
async def drop_sink(session, world):
    view = sink_view(session, world)
    forms = [f"SELECT protonbase.drop_sink('{view}', 'sink_{view}')", f"DROP TABLE sink_{view}"]
    await session.run(session.dice.choice(forms), *ABSENT)


async def compare(session, view):
    shared = ", ".join(COLUMNS)
    differ = difference_query(f"(SELECT {shared} FROM sink_{view})", f"SELECT {shared} FROM {view}")
    rows = await session.run(
        f"SELECT d.* FROM protonbase.sinks, ({differ}) d WHERE target = 'sink_{view}'::regclass",
        *ABSENT,
    )
    # A view's first rows, like a rewritten table, show to snapshots from before.
    if rows and not session.keeps_snapshot and session.was_alone:
        raise Failure(f"the sink of {view} differs from it: {rows}")


@action(6, optional=False)
async def read_sink(session, world):
    await compare(session, sink_view(session, world))


@final_check
async def sinks_are_exact(session, world):
    for (view,) in await session.run("SELECT view_name::text FROM protonbase.sinks"):
        await compare(session, view)
