"""Actions that change a view's query or its tables' types.

Each ends, within its transaction, with what the other actions expect to find.
"""

from .ddl import run_ddl
from .views import differences, expect_none
from .world import ABSENT, TYPE_DROPPED, UNTRACKABLE, action

# Another session has dropped a view above, while this one waited to lock it.
OVERTAKEN = "was dropped meanwhile"


@action(1.5)
async def replace_query(session, world):
    """By way of other rows or another column, whose traces must cancel out."""
    dice, view = session.dice, session.dice.choice(list(world.views))
    query = world.views[view]
    detours = [f"SELECT q.*, {dice.choice(['NULL::int', 'q::text'])} AS gained FROM ({query}) q"]
    detours += [f"SELECT q.* FROM ({query}) q, {dice.choice(world.tables)} t WHERE t.id = 1"]
    steps = [*dice.some(detours, 0, 2), query]
    sql = "".join(f"SELECT protonbase.replace_query('{view}', $q${q}$q$); " for q in steps)
    rows = await session.run(
        f"{world.cause(session, ['bare'])} {sql} {differences(world, [view])}",
        *("2BP01", "23505", OVERTAKEN, *ABSENT, *UNTRACKABLE, *TYPE_DROPPED),
    )
    if session.was_alone:
        expect_none(world, rows)


@action(1)
async def widen_column(session, world):
    dice, table = session.dice, session.dice.choice(world.tables)
    column, wide, usual = dice.choice([("b", "bigint", "int"), ("note", "varchar", "text")])
    alter = f"ALTER TABLE {table} ALTER {column} TYPE"
    between = [f"UPDATE {table} SET b = id % 4 WHERE a = {dice.randrange(5)}"]
    between += [f"REFRESH MATERIALIZED VIEW {dice.choice(list(world.views))}"]
    sql = "; ".join([f"{alter} {wide}", *dice.some(between, 0, 2), f"{alter} {usual}"])
    await run_ddl(session, sql, "cannot follow", "pending trigger events", OVERTAKEN)
