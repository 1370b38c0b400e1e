"""Faults that users of similar systems have reported, each as its own scenario.

The races among them are isolation specs (create_vs_writer, refresh_vs_writer, refresh_vs_refresh,
as_of_vs_writer), and those that need more servers are in test_backups and test_replication.
"""

import pytest

from cluster import value
from exact import check_exact, create_view, last_action, refresh_and_check

# For each: the tables, the views, and changes with the rows of the last view after each.
SCENARIOS = {
    "duplicates_begin_to_satisfy_exists": (
        "CREATE TABLE a AS SELECT 9 AS k FROM generate_series(1, 3); CREATE TABLE b (k int)",
        {"v": "SELECT k FROM a WHERE EXISTS (SELECT FROM b WHERE b.k = a.k)"},
        [
            ("INSERT INTO b VALUES (9), (9)", [(9,)] * 3),
            ("DELETE FROM b WHERE ctid = '(0,1)'", [(9,)] * 3),
            ("DELETE FROM b", []),
        ],
    ),
    "a_view_and_a_table_that_it_joins_both_change": (
        """CREATE TABLE team (id int PRIMARY KEY, name text); INSERT INTO team VALUES (1, 'red');
           CREATE TABLE player AS SELECT generate_series(1, 2) AS id, 1 AS team""",
        {
            "loud": "SELECT id, upper(name) AS name FROM team",
            "v": "SELECT name, count(p.id) FROM loud LEFT JOIN player p ON team = loud.id GROUP BY 1",
        },
        [("UPDATE team SET name = 'blue'; DELETE FROM player WHERE id = 1", [("BLUE", 1)])],
    ),
    "two_outer_joins_onto_aggregates_in_ctes": (
        """CREATE TABLE host (id uuid PRIMARY KEY); INSERT INTO host SELECT gen_random_uuid();
           CREATE TABLE bill (host uuid REFERENCES host, due int);
           CREATE TABLE ping (host uuid REFERENCES host, day int);
           INSERT INTO bill SELECT id, 8 FROM host; INSERT INTO ping SELECT id, 1 FROM host""",
        {
            "v": """WITH b AS (SELECT host AS id, sum(due) FROM bill GROUP BY 1),
                         p AS (SELECT host AS id, max(day) FROM ping GROUP BY 1)
                    SELECT sum, max FROM host LEFT JOIN b USING (id) LEFT JOIN p USING (id)"""
        },
        [("INSERT INTO ping SELECT id, 2 FROM host", [(8, 2)]), ("DELETE FROM bill", [(None, 2)])],
    ),
    "aggregates_over_an_emptied_table": (
        "CREATE TABLE t AS SELECT generate_series(1, 3) AS n",
        {"v": "SELECT min(n), max(n), sum(n), count(*) FROM t"},
        [
            ("DELETE FROM t", [(None, None, None, 0)]),
            ("INSERT INTO t VALUES (4); TRUNCATE t", [(None, None, None, 0)]),
            ("INSERT INTO t VALUES (6)", [(6, 6, 6, 1)]),
        ],
    ),
    "a_column_is_added_between_changes": (
        "CREATE TABLE t (id int PRIMARY KEY, n int)",
        {"v": "SELECT id, n FROM t"},
        [
            ("ALTER TABLE t ADD a text", []),
            (
                "INSERT INTO t VALUES (1); ALTER TABLE t ADD b int DEFAULT 0; UPDATE t SET n = 5",
                [(1, 5)],
            ),
        ],
    ),
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_rows(db, scenario):
    tables, views, steps = SCENARIOS[scenario]
    db.execute(tables)
    for view, query in views.items():
        create_view(db, view, query)
    for change, rows in steps:
        db.execute(change)
        refresh_and_check(db, views)
        assert db.execute("TABLE v").fetchall() == rows


def test_writers_cross_between_tables_without_waiting(db, cluster):
    views = {f"{table}_rows": f"SELECT count(*) FROM {table}" for table in ("east", "west")}
    db.execute("CREATE TABLE east (); CREATE TABLE west ()")
    for view, query in views.items():
        create_view(db, view, query)
    first, second = (cluster.connect("test", options="-c lock_timeout=1s") for _ in range(2))
    first.execute("BEGIN; INSERT INTO east DEFAULT VALUES")
    second.execute("BEGIN; INSERT INTO west DEFAULT VALUES")
    first.execute("INSERT INTO west DEFAULT VALUES")
    second.execute("INSERT INTO east DEFAULT VALUES; COMMIT")
    first.execute("COMMIT")
    refresh_and_check(db, views)
    assert [value(db, f"TABLE {view}") for view in views] == [2, 2]


def test_a_prepared_transaction_commits_after_a_later_one_was_consumed(db):
    db.execute("CREATE TABLE t (n int)")
    create_view(db, "v", "SELECT sum(n) FROM t")
    db.execute("BEGIN; INSERT INTO t VALUES (40); PREPARE TRANSACTION 'late'")
    db.execute("INSERT INTO t VALUES (2); REFRESH MATERIALIZED VIEW v")
    before = value(db, "TABLE v")
    db.execute("COMMIT PREPARED 'late'")
    db.execute("REFRESH MATERIALIZED VIEW v")
    assert (before, value(db, "TABLE v"), last_action(db, "v")) == (2, 42, "incremental")


def test_a_bulk_change_is_recomputed_and_the_small_one_after_it_is_not(db):
    for table in "a", "b":
        db.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, n int)")
        db.execute(f"INSERT INTO {table} SELECT i, i FROM generate_series(1, 300000) i")
    query = "SELECT id, a.n - b.n AS gap FROM a JOIN b USING (id)"
    create_view(db, "v", query)
    for change, action in (
        ("UPDATE a SET n = n + 1; UPDATE b SET n = n - 1", "full"),
        ("UPDATE a SET n = 0 WHERE id = 7", "incremental"),
    ):
        db.execute(f"{change}; REFRESH MATERIALIZED VIEW v")
        assert last_action(db, "v") == action
        check_exact(db, "v", query)


@pytest.fixture(params=["USING protonbase", "WITH (history_retention = '1h')"])
def history(db, request):
    db.execute(f"CREATE TABLE t (id int, n int) {request.param}")
    db.execute("INSERT INTO t VALUES (1, 0), (2, 0)")
    return db


def now(db):
    return value(db, "SELECT clock_timestamp()")


def past(db, instant):
    return db.execute(f"SELECT * FROM protonbase.as_of(NULL::t, '{instant}') ORDER BY 1").fetchall()


def test_an_unrelated_open_transaction_hides_no_history(history, cluster):
    cluster.connect("test").execute("BEGIN; CREATE TABLE unrelated ()")
    history.execute("INSERT INTO t VALUES (3, 0)")
    instant = now(history)
    history.execute("UPDATE t SET n = 1")
    assert past(history, instant) == [(1, 0), (2, 0), (3, 0)]


def test_a_late_commit_does_not_change_the_past(history, cluster):
    late = cluster.connect("test")
    late.execute("BEGIN; UPDATE t SET n = 9 WHERE id = 2")
    history.execute("UPDATE t SET n = 1 WHERE id = 1")
    instant = now(history)
    before = past(history, instant)
    late.execute("UPDATE t SET n = 9 WHERE id = 1; COMMIT")
    assert before == past(history, instant) == [(1, 1), (2, 0)]


def test_a_range_of_versions_includes_the_newest(history):
    since = now(history)
    history.execute("UPDATE t SET n = 1 WHERE id = 1")
    versions = f"protonbase.versions(NULL::t, '{since}', '{now(history)}')"
    rows = history.execute(f"SELECT (data).* FROM {versions} ORDER BY 1, 2").fetchall()
    assert rows == [(1, 0), (1, 1), (2, 0)]
