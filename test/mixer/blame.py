"""Actions that ask who changed a table, and which changes made a view's rows."""

from .driver import Failure
from .past import ENDED, RETRY
from .world import UNTRACKABLE, action
from .writes import REFUSALS, WRITES, statement


@action(4)
async def blame(session, world):
    """The transactions behind all rows are those behind some, and those behind the rest."""
    dice, view = session.dice, session.dice.choice(list(world.views))
    some = f"{dice.choice(['id', 'a', 'b'])} {dice.choice('=<>')} {dice.randrange(5)}"
    some = some if "id" in world.columns[view] else "true"
    behind = f"SELECT xid FROM protonbase.blame(NULL::{view}, '{{}}')".format
    whole, parts = behind("true"), f"{behind(some)} UNION {behind(f'({some}) IS NOT TRUE')}"
    [(expected, actual)] = await session.run(
        f"SELECT ARRAY(SELECT DISTINCT * FROM ({whole}) b ORDER BY 1), ARRAY({parts} ORDER BY 1)",
        "cannot trace",
        "is not a materialized view",
        *ENDED,
        *RETRY,
        *world.absent(view),
        *UNTRACKABLE,
    )
    if session.was_alone and actual != expected:
        raise Failure(f"{view} blames {expected}, but {actual} when split by {some}")
    world.counts["blames compared"] += 1


@action(3, own_transaction=True)
async def write_under_a_label(session, world):
    """Each transaction has its own label or none, whatever its session did before."""
    dice, table = session.dice, session.dice.choice(world.tables)
    label = "SELECT set_config('protonbase.label', pg_current_xact_id()::text, true)"
    await session.run(f"{label}; {statement(dice, dice.choice(WRITES), table)}", *REFUSALS)
    rows = await session.run(
        f"""SELECT xid, label, role FROM protonbase.transactions(NULL::{table})
            WHERE label <> xid::text OR role IS NULL""",
        *ENDED,
        *RETRY,
    )
    # Only an explicit history records who wrote it, and these have one only at times.
    may_lack = table == "bare" or table in world.forgetful
    if rows := [row for row in rows if any(row[1:]) or not may_lack]:
        raise Failure(f"transactions on {table} have the wrong author: {rows}")
