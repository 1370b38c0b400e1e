"""Privileges that reach across a whole database neither stop the extension nor open it."""

from cluster import value
from exact import create_view, refresh_and_check


def test_default_privileges_do_not_stop_writers_or_refreshes(cluster):
    db = cluster.create_database("test", extension=False)
    with db.transaction(force_rollback=True):
        db.execute(
            """ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
               CREATE EXTENSION protonbase_ivm;
               CREATE ROLE clerk; CREATE SCHEMA AUTHORIZATION clerk; SET ROLE clerk;
               CREATE TABLE t (n numeric); INSERT INTO t VALUES (1)"""
        )
        views = {"v": "SELECT n, avg(u.n) FROM t JOIN t u USING (n) GROUP BY 1"}
        create_view(db, "v", views["v"])
        db.execute("INSERT INTO t VALUES (1), (2.5)")
        refresh_and_check(db, views)


def test_roles_for_all_data_cannot_reach_logs_or_state(db):
    db.execute("CREATE TABLE t AS SELECT 'secret' AS s")
    create_view(db, "v", "SELECT count(DISTINCT s) FROM t")
    db.execute("INSERT INTO t VALUES ('another'); SELECT protonbase.create_stream('s', 't')")
    hidden = """SELECT oid::regclass FROM pg_class
                WHERE relnamespace = 'protonbase_store'::regnamespace AND relkind = 'r'"""
    tables = [row[0] for row in db.execute(hidden)]
    assert all(value(db, f"SELECT count(*) FROM {table}") for table in tables)
    with db.transaction(force_rollback=True):
        db.execute("CREATE ROLE reader IN ROLE pg_read_all_data, pg_write_all_data")
        db.execute("SET ROLE reader")
        for table in tables:
            assert value(db, f"SELECT count(*) FROM {table}") == 0
            assert db.execute(f"DELETE FROM {table}").rowcount == 0
