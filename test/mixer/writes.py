"""Actions that change rows."""

from proptest.schema import TOASTED

from .world import ABSENT, UNFINISHED, UNTRACKABLE, action, keys_of

INTO = "INTO {table} (id, a, b, note)"
WRITES = [
    f"INSERT {INTO} VALUES ({{id}}, {{a}}, {{b}}, {{note}}) ON CONFLICT DO NOTHING",
    f"INSERT {INTO} SELECT i, {{a}}, {{b}}, {{note}} FROM unnest(ARRAY[{{id}}, {{id}}, {{other}}]) i"
    " WHERE i NOT IN (SELECT id FROM {table}) ON CONFLICT DO NOTHING",
    f"INSERT {INTO} VALUES ({{id}}, {{a}}, 0, '') ON CONFLICT (id) DO UPDATE SET b = {{b}}",
    "UPDATE {table} SET a = {a} WHERE id = {id}",
    "UPDATE {table} SET b = {b}, note = {note} WHERE a = {a} OR id = {id}",
    "UPDATE {table} SET id = {other} WHERE id = {id}",
    "DELETE FROM {table} WHERE id = {id}",
    "WITH gone AS (DELETE FROM {table} WHERE id = {id} RETURNING *)"
    f" INSERT {INTO} SELECT id, b, a, note FROM gone",
    "MERGE INTO {table} t USING (VALUES ({id}), ({other} + 0)) s(id) ON t.id = s.id"
    " WHEN MATCHED AND a = {a} THEN DELETE WHEN MATCHED THEN UPDATE SET b = {b}"
    " WHEN NOT MATCHED THEN INSERT (id, a, b) VALUES (s.id, {a}, {b})",
]

# A constraint is broken or missing, MERGE meets a row twice, or a row has left its partition.
REFUSALS = ("23", "42P10", "21000", "already moved to another partition", *ABSENT)
REFUSALS += ("deferrable unique constraints", *UNFINISHED, *UNTRACKABLE)


def statement(dice, template, table):
    return template.format(
        table=table,
        id=dice.choice(keys_of(table)),
        other=dice.choice(keys_of(table)),
        a=dice.randrange(5),
        b=dice.choice([0, 1, 2, 3, "NULL::int"]),
        note=dice.choice(["'x'", "'y'", "''", "NULL"] * 4 + [TOASTED.format(1)]),
    )


@action(40, optional=False)
async def write(session, world):
    dice = session.dice
    table = dice.choice(world.tables * 3 + world.children)
    await session.run(statement(dice, dice.choice(WRITES), table), *REFUSALS)


@action(2)
async def churn(session, world):
    """Makes a log outgrow the least max_log_size."""
    table = session.dice.choice(world.tables)
    update = f"UPDATE {table} SET note = repeat('z', i % 2 * 900) WHERE id % 2 = 0"
    await session.run(f"DO $$BEGIN FOR i IN 1..20 LOOP {update}; END LOOP; END$$", *REFUSALS)
