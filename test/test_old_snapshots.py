"""A refresh under a transaction's snapshot, which sees rows that others have removed."""

import pytest

from exact import check_exact, create_view, last_action

VIEWS = {
    "keyed": "SELECT id, n FROM t",
    "above": "SELECT id, n FROM keyed",
    "joined": "SELECT k, n FROM f LEFT JOIN t ON id = k",
    "unread": "SELECT k FROM f LEFT JOIN t ON id = k",
    "computed": "SELECT k FROM f LEFT JOIN t ON -id = -k",
    "nulls": "SELECT n FROM t WHERE id IS NULL",
}


def prepare(db, cluster, table):
    """Creates the views, with changes pending, and returns a second session."""
    db.execute(f"{table}; CREATE TABLE f (k int); INSERT INTO t VALUES (1, 10), (2, 20)")
    for view, query in VIEWS.items():
        create_view(db, view, query)
    db.execute("INSERT INTO f VALUES (1), (2)")
    return cluster.connect("test")


def refresh_in_turn(late, db):
    late.execute("SELECT protonbase.refresh_all(); COMMIT")
    for view, query in VIEWS.items():
        db.execute(f"REFRESH MATERIALIZED VIEW {view}")
        check_exact(db, view, query)


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize(
    "table",
    [
        "CREATE TABLE t (id int PRIMARY KEY, n int)",
        "CREATE TABLE t (id numeric PRIMARY KEY, n int) USING protonbase",
        "CREATE TABLE t (id int, n int); CREATE UNIQUE INDEX ON t ((-id))",
        """CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
           CREATE TABLE part (n int, id int NOT NULL);
           ALTER TABLE t ATTACH PARTITION part FOR VALUES WITH (MODULUS 1, REMAINDER 0)""",
    ],
    ids=["plain", "equal values", "expression", "partitioned"],
)
def test_a_transaction_takes_a_key_that_another_has_freed(db, cluster, table, level):
    late = prepare(db, cluster, table)
    late.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT")
    db.execute("DELETE FROM t WHERE id = 1")
    late.execute("INSERT INTO t VALUES (1.0, 11)")
    refresh_in_turn(late, db)


def test_writes_to_other_keys_leave_views_incremental(db, cluster):
    late = prepare(db, cluster, "CREATE TABLE t (id int PRIMARY KEY, n int)")
    late.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.execute("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, 30)")
    late.execute("INSERT INTO t VALUES (4, 40); UPDATE t SET n = 0 WHERE id = 2")
    refresh_in_turn(late, db)
    assert last_action(db, "keyed") == last_action(db, "joined") == "incremental"


@pytest.mark.parametrize(
    "constraint",
    [
        "ALTER TABLE t ADD PRIMARY KEY (id)",
        "CREATE UNIQUE INDEX ON t ((-id))",
        "ALTER TABLE t ALTER id SET NOT NULL",
    ],
)
def test_a_constraint_is_newer_than_the_snapshot(db, cluster, constraint):
    late = prepare(db, cluster, "CREATE TABLE t (id int, n int)")
    db.execute("INSERT INTO t VALUES (1, 0), (NULL, 0)")
    late.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.execute(f"DELETE FROM t WHERE n = 0; {constraint}")
    refresh_in_turn(late, db)
