"""Reading the past, beside reading the present."""

from cluster import Connection, value
from measure import Contest, Run

SCAN = "SELECT count(name), sum(balance) FROM {}"
LOOKUP = "SELECT * FROM {} WHERE id = {}"


def create(db: Connection, table: str, method: str, rows: int) -> None:
    db.execute(
        f"""CREATE TABLE {table} USING heap AS
                SELECT i AS id, i % 1000 AS balance, 'account ' || i AS name
                FROM generate_series(1, {rows}) i;
            ALTER TABLE {table} ADD PRIMARY KEY (id);
            ALTER TABLE {table} SET ACCESS METHOD {method}"""
    )


def with_history(db: Connection, table: str, rows: int, before: int, after: int) -> str:
    """A table at an instant, with so many percent of its rows changed before it and after."""
    create(db, table, "protonbase", rows)
    change = f"UPDATE {table} SET balance = balance + 1 WHERE id % 100 < {{}}"
    db.execute(change.format(before))
    instant = value(db, "SELECT clock_timestamp()")
    held = db.execute(SCAN.format(table)).fetchall()
    db.execute(change.format(after))
    past = f"protonbase.as_of(NULL::{table}, '{instant}')"
    if db.execute(SCAN.format(past)).fetchall() != held:
        raise AssertionError(f"{past} differs from what the table held")
    return past


def history(run: Run) -> None:
    """scans and lookups of the past, and of the present under the access method"""
    db, rows = run.cluster.create_database("bench"), run.size(1_000_000, 50_000)
    sources = {
        "present": "t",
        "past": with_history(db, "t", rows, 1, 1),
        "before": with_history(db, "more_before", rows, 10, 1),
        "after": with_history(db, "more_after", rows, 1, 10),
        "heap": "plain",
        "protonbase": "wrapped",
    }
    create(db, "plain", "heap", rows)
    create(db, "wrapped", "protonbase", rows)
    db.execute("VACUUM ANALYZE")
    db.execute("SET max_parallel_workers_per_gather = 0")

    scans = Contest()
    for turn in scans.turns(run.repeats * 5):
        names = ("present", "past", "heap", "protonbase")
        scans.time(turn, {name: (db, SCAN.format(sources[name])) for name in names})
    lookups = Contest()
    for turn in lookups.turns(1000, warm_up=10):
        key = 1 + turn * 7919 % rows
        lookups.time(turn, {name: (db, LOOKUP.format(t, key)) for name, t in sources.items()})

    compare, scan = run.report.compare, f"Serial scan of {rows:,} rows"
    compare(f"{scan} in the past, 1% changed", scans["past"], "now", scans["present"], at_most=2)
    compare("Lookup in the past", lookups["past"], "now", lookups["present"], at_most=5)
    for side in "before", "after":
        case = f"Lookup with ten times the history {side} the instant"
        compare(case, lookups[side], "without", lookups["past"], at_most=1.25)
    for case, contest in {scan: scans, "Lookup": lookups}.items():
        ours = contest["protonbase"]
        compare(f"{case}, USING protonbase", ours, "heap", contest["heap"], at_most=1.03)
