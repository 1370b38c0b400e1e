"""Finding the writes behind a view's row, and recording who made them."""

import itertools

from cluster import Connection, value
from exact import check_exact, create_view
from measure import Contest, Run, timed

CHANGES = 1000
SHOPS = 1000
CITIES = 100
VIEWS = {
    "by_shop": ("SELECT shop, sum(amount), count(*) FROM sale GROUP BY shop", "shop = 7"),
    "by_city": (
        "SELECT city, sum(amount) FROM sale JOIN shop ON shop = shop.id GROUP BY city",
        "city = 'city 7'",
    ),
}
# The changes that each of those conditions should find.
CULPRITS = {"by_shop": "(data).shop = 7", "by_city": f"(data).shop % {CITIES} = 7"}


def create_sales(db: Connection, rows: int) -> None:
    """Each sale has been changed once."""
    db.execute(
        f"""CREATE TABLE shop AS
                SELECT i AS id, 'city ' || i % {CITIES} AS city FROM generate_series(0, {SHOPS - 1}) i;
            CREATE TABLE sale AS
                SELECT i AS id, i % {SHOPS} AS shop, i % 97 AS amount FROM generate_series(1, {rows}) i;
            ALTER TABLE shop ADD PRIMARY KEY (id), SET (history_retention = '1 day');
            ALTER TABLE sale ADD PRIMARY KEY (id), SET (history_retention = '1 day')"""
    )
    db.execute("UPDATE sale SET amount = amount + 1")
    db.execute("VACUUM ANALYZE")
    for view, (query, _) in VIEWS.items():
        create_view(db, view, query)


def check_culprits(db: Connection, view: str, call: str, since: str) -> None:
    expected = f"""SELECT xid, op, data::text FROM protonbase.changes(NULL::sale, '{since}')
                   WHERE {CULPRITS[view]}"""
    found = db.execute(f"SELECT xid, op, data FROM {call}").fetchall()
    if not found or sorted(found) != sorted(db.execute(expected).fetchall()):
        raise AssertionError(f"{call} does not give the changes of its group")


def change_sales(db: Connection, ids: list[int], commits: int) -> None:
    for first in range(commits):
        db.execute("UPDATE sale SET amount = amount + 1 WHERE id = ANY (%s)", [ids[first::commits]])


def blame(run: Run) -> None:
    """the changes behind one group, beside the refresh that applied them"""
    db, rows = run.cluster.create_database("bench"), run.size(1_000_000, 50_000)
    create_sales(db, rows)
    spreads = {
        "over all groups": [1 + i * 7919 % rows for i in range(CHANGES)],
        "all in that group": [7 + i * SHOPS % rows for i in range(CHANGES)],
    }
    for (spread, ids), commits in itertools.product(spreads.items(), [1, CHANGES]):
        contest = Contest()
        for _ in contest.turns(run.repeats):
            since = value(db, "SELECT clock_timestamp()")
            change_sales(db, ids, commits)
            for view, (_query, condition) in VIEWS.items():
                call = f"protonbase.blame(NULL::{view}, $${condition}$$, '{since}')"
                contest[f"refresh {view}"].append(timed(db, f"REFRESH MATERIALIZED VIEW {view}"))
                contest[view].append(timed(db, f"SELECT * FROM {call}"))
                check_culprits(db, view, call, since)
        for view, (query, _) in VIEWS.items():
            check_exact(db, view, query)
            case = f"`blame` of one group of {view}; changes {spread}, {CHANGES // commits:,} to a commit"
            refresh = contest[f"refresh {view}"]
            run.report.compare(case, contest[view], "refresh", refresh, at_most=20)


def authors(run: Run) -> None:
    """single-row writers whose role, application and label are recorded"""
    db, rows = run.cluster.create_database("bench"), run.size(1_000_000, 50_000)
    batch, tables = 500, {"explicit": "WITH (history_retention = '1 hour')", "by_product": ""}
    for table, options in tables.items():
        db.execute(
            f"""CREATE TABLE {table} {options} AS
                    SELECT i AS id, 0 AS balance FROM generate_series(1, {rows}) i;
                ALTER TABLE {table} ADD PRIMARY KEY (id);
                SELECT protonbase.create_stream('{table}', '{table}');
                CREATE PROCEDURE write_{table}(first int) LANGUAGE plpgsql AS $$BEGIN
                    FOR i IN first..first + {batch - 1} LOOP
                        UPDATE {table} SET balance = balance + 1 WHERE id = 1 + i * 7919::bigint % {rows};
                        COMMIT;
                    END LOOP;
                END$$"""
        )
    db.execute("VACUUM ANALYZE")
    db.execute("SET application_name = 'billing'; SET protonbase.label = 'user 4711'")

    contest, turns = Contest(), run.repeats * run.size(40, 20)
    for turn in contest.turns(turns):
        contest.time(turn, {table: (db, f"CALL write_{table}({turn * batch})") for table in tables})
    for table, expected in ("explicit", (turns + 1) * batch), ("by_product", 0):
        labelled = f"SELECT count(label) FROM protonbase.transactions(NULL::{table})"
        if value(db, labelled) != expected:
            raise AssertionError(f"{table} does not have {expected} labelled transactions")
    case = f"{batch} single-row transactions, recording who"
    run.report.compare(case, contest["explicit"], "without", contest["by_product"], at_most=1.03)
