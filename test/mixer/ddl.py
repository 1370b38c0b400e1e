"""Actions that alter, empty, rewrite and prune tables."""

from .world import ABSENT, COLUMNS, KEEP, PARTITIONS, UNFINISHED, UNTRACKABLE, action, keys_of


async def run_ddl(session, sql, *refusals):
    await session.run(sql, *refusals, *UNFINISHED, *ABSENT, *UNTRACKABLE)


async def added_column(session, table):
    """One of the columns that add_column() gave the table, or None."""
    rows = await session.run(f"""SELECT attname FROM pg_attribute WHERE attname ~ '^extra'
                                 AND attrelid = '{table}'::regclass ORDER BY attnum""")
    return session.dice.choice(rows)[0] if rows else None


@action(3)
async def add_column(session, world):
    """No name is used twice, so one name in two samples of the past means the same values."""
    dice = session.dice
    forms = ["int", "int DEFAULT 7", "int NOT NULL DEFAULT 7", "int DEFAULT 1 + floor(random())"]
    forms += ["int GENERATED ALWAYS AS (a + 1) STORED"]
    added = [f"ADD {world.dice.name('extra')} {form}" for form in dice.some(forms, 1, 2)]
    await run_ddl(session, f"ALTER TABLE {dice.choice(world.tables)} {', '.join(added)}")


@action(3)
async def change_column(session, world):
    dice, table = session.dice, session.dice.choice(world.tables)
    if not (column := await added_column(session, table)):
        return
    alter = f"ALTER TABLE {table}"
    rename = f"{alter} RENAME {column} TO {world.dice.name('extra')}"
    retype = f"{alter} ALTER {column} TYPE {dice.choice(['int', 'bigint', 'numeric'])}"
    update = f"UPDATE {table} SET {column} = id + {dice.randrange(9)}"
    sql = dice.choice([f"{alter} DROP {column}", rename, retype, retype, update, update])
    if dice.chance(0.1):
        sql = f"{world.cause(session, [table], cuts='ALTER COLUMN TYPE')} {retype} USING b"
    await run_ddl(session, sql, "42703", "23502", "428C9", "generated column", "moved to another")


@action(2)
async def truncate(session, world):
    dice, table = session.dice, session.dice.choice(world.tables + world.children)
    sql = f"TRUNCATE {'ONLY' * (table == 'bag' and dice.chance(0.5))} {table}"
    if dice.chance(0.7):
        keys = f"unnest(ARRAY{dice.sample(keys_of(table), 3)})"
        sql += f"; INSERT INTO {table} (id, a, b) SELECT i, i % 5, 1 FROM {keys} i"
    await run_ddl(session, sql, "23")


@action(2)
async def rewrite(session, world):
    dice = session.dice
    method = f"SET ACCESS METHOD {dice.choice(['heap', 'protonbase'])}"
    table = dice.choice([table for table in world.tables + world.children if table != "parted"])
    cause = world.cause(session, ["bare"]) if table == "bare" else ""
    forms = [f"{cause}ALTER TABLE {table} {method}"] * 3 + ["CLUSTER keyed USING keyed_pkey"]
    forms += [f"REINDEX TABLE {table}", f"ALTER TABLE {table} DISABLE TRIGGER ALL"]
    await run_ddl(session, dice.choice(forms))


@action(2, own_transaction=True)
async def vacuum(session, world):
    dice = session.dice
    logs = "SELECT log::regclass FROM protonbase_store.logs ORDER BY relid"
    relations = [*world.tables, *world.views, *(log for (log,) in await session.run(logs))]
    options = dice.choice(["FULL", "ANALYZE, TRUNCATE false"])
    await run_ddl(session, f"VACUUM ({options}) {dice.choice(relations)}", "42601")


@action(1)
async def unlog(session, world):
    cause = world.cause(session, ["bare"], cuts="unlogged table")
    forms = [["UNLOGGED"], ["UNLOGGED", "LOGGED"], ["LOGGED"], ["LOGGED"]]
    for state in session.dice.choice(forms):
        await run_ddl(session, f"{cause} ALTER TABLE bare SET {state}")


@action(3)
async def change_constraint(session, world):
    dice, table = session.dice, session.dice.choice(world.tables)
    alter = f"ALTER TABLE {table}"
    unique = f"DELETE FROM {table} x USING {table} y WHERE x.id = y.id AND x.ctid < y.ctid"
    forms = [
        f"{alter} DROP CONSTRAINT {table}_pkey",
        f"{unique}; {alter} ADD PRIMARY KEY ({dice.choice(['id', 'id', 'id, a'])})",
        f"{unique}; {alter} ADD PRIMARY KEY (id) DEFERRABLE",
        f"{unique}; CREATE UNIQUE INDEX {table}_index ON {table} (id)",
        f"CREATE INDEX {table}_index ON {table} ({dice.choice(['a', 'b', 'a, id'])})",
        f"DROP INDEX {table}_index",
        f"DELETE FROM {table} WHERE b IS NULL; {alter} ALTER b SET NOT NULL",
        f"{alter} ALTER b DROP NOT NULL",
    ]
    await run_ddl(session, dice.choice(forms), "23", "2BP01", "42P07", "42P16", "moved to another")


@action(1, own_transaction=True)
async def index_concurrently(session, world):
    dice, table = session.dice, session.dice.choice(world.tables)
    forms = [
        f"CREATE {dice.choice(['', 'UNIQUE'])} INDEX CONCURRENTLY {table}_index ON {table} (id)",
        f"DROP INDEX CONCURRENTLY {table}_index",
        f"REINDEX TABLE CONCURRENTLY {dice.choice([table, *world.views])}",
    ]
    await run_ddl(session, dice.choice(forms), "42P07", "partitioned")


def child_statements(child):
    """The parent of a child, and the statements by which that joins and leaves it."""
    if child == "heir":
        return "bag", "ALTER TABLE heir INHERIT bag", "ALTER TABLE heir NO INHERIT bag"
    attach = f"ALTER TABLE parted ATTACH PARTITION {child} {PARTITIONS[child]}"
    return "parted", attach, f"ALTER TABLE parted DETACH PARTITION {child}"


# It is in or out already, half out, or no longer like its parent.
MISFIT = ("42809", "42P07", "42P16", "42P17", "42804", "55000", "23")


@action(4)
async def move_child(session, world):
    dice, child = session.dice, session.dice.choice(world.children or ["heir"])
    parent, join, leave = child_statements(child)
    columns = ", ".join(reversed(COLUMNS))
    replace = f"""DROP TABLE IF EXISTS {child};
        CREATE TABLE {child} (LIKE {parent} INCLUDING GENERATED)
            USING {dice.choice(["heap", "protonbase"])};
        INSERT INTO {child} ({columns}) VALUES ('new', 1, 2, {keys_of(child)[0]}); {join}"""
    await run_ddl(session, dice.choice([join, join, leave, replace, f"{leave}; {join}"]), *MISFIT)


@action(1, own_transaction=True)
async def detach_concurrently(session, world):
    _, join, leave = child_statements(session.dice.choice(list(PARTITIONS)))
    pending = await session.run("SELECT inhrelid::regclass FROM pg_inherits WHERE inhdetachpending")
    if pending:
        _, join, leave = child_statements(pending[0][0])
    await run_ddl(session, f"{leave} {'FINALIZE' if pending else 'CONCURRENTLY'}", *MISFIT)
    await run_ddl(session, join, *MISFIT)


@action(2)
async def prune(session, world):
    """Removes all that has been read from the logs with no retention of their own."""
    cause = world.cause(session, ["bare", *world.views])
    await session.run(f"""{cause} SET LOCAL protonbase.history_retention = 0;
                          SELECT protonbase.prune(); RESET protonbase.history_retention""")


@action(1)
async def prune_table(session, world):
    if (table := session.dice.choice(world.tables)) == "bare":
        return
    await session.run(f"""{world.cause(session, [table])}
        ALTER TABLE {table} SET (history_retention = '1 ms'); SELECT pg_sleep(0.002);
        SELECT protonbase.prune(); ALTER TABLE {table} SET ({KEEP})""")


@action(0.5)
async def prune_to_size(session, world):
    await session.run(f"""{world.cause(session, world.columns, cuts="max_log_size")}
        SET LOCAL protonbase.max_log_size = 64; SELECT protonbase.prune();
        RESET protonbase.max_log_size""")


@action(1)
async def purge(session, world):
    relation = session.dice.choice(list(world.columns))
    cause = world.cause(session, dict.fromkeys([relation, *world.views]), cuts="purge_history")
    await session.run(
        f"{cause} SELECT protonbase.purge_history('{relation}')", "has no history", *ABSENT
    )
