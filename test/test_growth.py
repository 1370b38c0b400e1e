"""Work grows no faster than the number of tables, views and refreshes.

These count buffers, locks and bytes.  The case "growth" of the benchmark takes times.
"""

import pytest

from cluster import value
from exact import check_exact, create_view, last_action, refresh_and_check


def buffers(db, query):
    """How often the query touches a shared buffer."""
    plan = value(db, f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}")[0]["Plan"]
    return plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]


VIEWS = {
    "rows": "TABLE t",
    "groups": "SELECT id % 2 AS odd, count(*), max(id) FROM t GROUP BY 1",
    "total": "SELECT count(*), sum(n) FROM t",
}


@pytest.mark.parametrize("query", VIEWS.values(), ids=VIEWS)
def test_a_refresh_late_in_a_long_transaction_costs_what_an_early_one_does(db, query):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    create_view(db, "v", query)
    db.execute(
        """SET protonbase.refresh_strategy = incremental;
           CREATE FUNCTION rounds(first int, last int) RETURNS void LANGUAGE plpgsql AS $$
           BEGIN
               FOR i IN first .. last LOOP
                   INSERT INTO t VALUES (i, i);
                   REFRESH MATERIALIZED VIEW v;
               END LOOP;
           END $$"""
    )
    with db.transaction():
        db.execute("SELECT rounds(2, 50)")
        early = buffers(db, "SELECT rounds(51, 150)")
        db.execute("SELECT rounds(151, 900)")
        late = buffers(db, "SELECT rounds(901, 1000)")
    assert late < 1.75 * early  # the indexes have grown a level
    assert last_action(db, "v") == "incremental"
    check_exact(db, "v", query)


def test_rows_that_a_transaction_keeps_changing_stay_exact(db):
    """Through rollbacks and new storage, with rows that are the same or share a key."""
    db.execute(
        """CREATE TABLE t (id int PRIMARY KEY, n int);
           INSERT INTO t SELECT i, 0 FROM generate_series(1, 6) i;
           CREATE TABLE u (id int, tag int);
           INSERT INTO u SELECT id, tag FROM t, generate_series(1, 2) tag"""
    )
    views = {
        "keyed": "TABLE t",
        "repeated": "SELECT n % 2 AS odd FROM t",
        "fanned": "SELECT id, n, tag FROM t JOIN u USING (id)",
        "grouped": "SELECT id % 2 AS odd, sum(n), min(n) FROM t GROUP BY 1",
    }
    for view, query in views.items():
        create_view(db, view, query)
    db.execute("CREATE INDEX keyed_by_n ON keyed (n)")
    with db.transaction():
        for step in [
            "SELECT",
            "SAVEPOINT s",
            "DELETE FROM t WHERE id > 3",
            "ROLLBACK TO s",
            "CLUSTER keyed USING keyed_by_n",
            "INSERT INTO t SELECT id + 10, n FROM t",
            "DELETE FROM t WHERE id % 3 = 0",
        ]:
            db.execute(step)
            for _ in range(2):
                db.execute("UPDATE t SET n = n + 1")
                refresh_and_check(db, views)
