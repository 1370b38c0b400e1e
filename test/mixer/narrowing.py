"""Actions that make logs omit columns, and refer to large values that they have not copied."""

from proptest.schema import TOASTED

from .ddl import run_ddl
from .world import KEEP, action
from .writes import REFUSALS


@action(5)
async def toggle_history(session, world):
    """Without history, a log keeps only what its views and streams read."""
    dice, table = session.dice, session.dice.choice(world.tables)
    off = "SET (history_retention = 0)"
    on = "RESET (history_retention)" if table == "bare" else f"SET ({KEEP})"
    world.forgetful.add(table)
    cause = world.cause(session, [table])
    await run_ddl(session, f"{cause} ALTER TABLE {table} {dice.choice([off, on])}")


@action(5)
async def enlarge(session, world):
    """Other writes then leave these values be, replace them and move them."""
    dice, table = session.dice, session.dice.choice(world.tables)
    note = TOASTED.format(f"id + {dice.randrange(150, 153)}")
    sql = f"UPDATE {table} SET note = {note} WHERE id % 2 = {dice.randrange(2)}"
    await session.run(
        f"{sql}; UPDATE {table} SET a = (a + 1) % 5" if dice.chance(0.5) else sql, *REFUSALS
    )
