"""Queries that the views may answer.  Whatever else is going on, that changes no answer."""

from .driver import Failure
from .views import shapes
from .world import ABSENT, action

REWRITE = "protonbase.query_rewrite"
AROUND = [
    "SELECT a, count(*), avg(b), max(note) FROM ({}) q GROUP BY 1",
    "SELECT id, note FROM ({}) q WHERE b < 3",
    "SELECT q.b, count(k.id) FROM ({}) q LEFT JOIN keyed k ON k.id = q.a GROUP BY 1",
]


@action(8, optional=False)
async def rewrite_query(session, world):
    """The comparison counts if both had one snapshot, or as good as."""
    dice, view = session.dice, session.dice.choice(list(world.views))
    query = dice.choice(["{}", *AROUND * ("id" in world.columns[view])]).format(world.views[view])
    rows = f"SELECT array_agg(r::text ORDER BY r::text)::text FROM ({query}) r"
    before = shapes(world)
    [(ours, theirs, plan)] = await session.run(
        f"""SELECT first_value_under('force', $q${rows}$q$), first_value_under('off', $q${rows}$q$),
                   first_value_under('force', $q$EXPLAIN (FORMAT JSON) {rows}$q$)""",
        *ABSENT,
    )
    if (session.keeps_snapshot or session.was_alone) and shapes(world) == before:
        if ours != theirs:
            raise Failure(f"a query gives {ours} when rewritten, and {theirs} as written")
        world.counts["rewritten queries compared"] += '"Fresh Read"' in plan and "view" not in query


SCHEMA = f"""
CREATE FUNCTION first_value_under(mode text, query text, OUT result text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('{REWRITE}', mode, true);
    EXECUTE query INTO result;
    PERFORM set_config('{REWRITE}', 'off', true);
END$$"""
