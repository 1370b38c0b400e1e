"""Looking into history and undoing a little of it, as the history grows."""

import time
from collections.abc import Callable

from cluster import Connection, value
from measure import Contest, Run

BATCH = 100
STRIDE = 7919
WARM_UP = 10


def update(db: Connection, table: str, keys: str) -> str:
    """Commits an update of the keys that a query gives, and returns its transaction."""
    with db.transaction():
        db.execute(f"UPDATE {table} SET balance = balance + 1 WHERE id = ANY (ARRAY({keys}))")
        return str(value(db, "SELECT pg_current_xact_id()::text"))


def create(db: Connection, table: str, rows: int, changes: int, small: int) -> list[str]:
    """A history of `small` transactions of 10 rows, which it returns, and then of batches.

    The batches update the other rows in a scattered order, each once.
    """
    db.execute(
        f"""CREATE TABLE {table} AS SELECT i AS id, 0 AS balance, 'account ' || i AS name
                FROM generate_series({-10 * small}, {rows - 1}) i;
            ALTER TABLE {table} ADD PRIMARY KEY (id);
            ALTER TABLE {table} SET (history_retention = '1 day'); ANALYZE {table}"""
    )
    series = "SELECT {} FROM generate_series({}::bigint, {}) i"
    xids = [update(db, table, series.format("-i", 10 * t + 1, 10 * t + 10)) for t in range(small)]
    for first in range(0, changes, BATCH):
        update(db, table, series.format(f"i * {STRIDE} % {rows}", first, first + BATCH - 1))
    return xids


def check(db: Connection, sql: str, expected: int) -> None:
    if (actual := value(db, sql)) != expected:
        raise AssertionError(f"{sql} gives {actual}, not {expected}")


def repairs(run: Run) -> None:
    """one key's versions, diff and undo, with a long history and with a tenth of it"""
    db, rows = run.cluster.create_database("bench"), run.size(1_000_000, 50_000)
    tables, turns = {"long": rows, "short": rows // 10}, run.size(300, 50)
    xids = {t: create(db, t, rows, changes, turns + WARM_UP) for t, changes in tables.items()}
    instant = value(db, "SELECT clock_timestamp()")
    for table in tables:
        for key in range(100):
            update(db, table, f"SELECT {rows - 1 - key * STRIDE % (rows // 2)}")
    db.execute("VACUUM ANALYZE")

    # A statement for a table and a turn, and its result.  The keys have had one update.
    cases: dict[str, tuple[Callable[[str, int], str], int]] = {
        "One key's versions": (
            lambda table, turn: (
                f"SELECT count(*) FROM protonbase.versions(NULL::{table}, NULL, '{instant}')"
                f" WHERE (data).id = {turn * STRIDE % rows}"
            ),
            2,
        ),
        "diff over the last 100 changes": (
            lambda table, _: f"SELECT count(*) FROM protonbase.diff(NULL::{table}, '{instant}')",
            200,
        ),
        "undo of 10 rows, from the start of history": (
            lambda table, turn: f"SELECT protonbase.undo('{xids[table][turn]}')",
            10,
        ),
    }
    for case, (statement, expected) in cases.items():
        contest = Contest()
        for turn in contest.turns(turns, warm_up=WARM_UP):
            for table in reversed(tables) if turn % 2 else tables:
                start = time.perf_counter()
                check(db, statement(table, turn), expected)
                contest[table].append((time.perf_counter() - start) * 1000)
        title = f"{case}, {rows:,} changes"
        run.report.compare(title, contest["long"], "a tenth", contest["short"], at_most=1.5)
    for table in tables:
        check(db, f"SELECT count(*) FROM {table} WHERE id < 0 AND balance <> 0", 0)
