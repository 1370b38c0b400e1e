"""What a recomputed view reads inside functions counts among its inputs."""

import pytest

from cluster import value
from exact import check_exact, create_view

QUERY = "SELECT n, rate(n) FROM t"


@pytest.fixture(autouse=True)
def tables(db):
    db.execute(
        """CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE low AS SELECT 10 AS r;
           CREATE TABLE high (r int) PARTITION BY RANGE (r);
           CREATE TABLE high1 PARTITION OF high DEFAULT; INSERT INTO high VALUES (20)"""
    )


def define_rate(db, low):
    db.execute(
        f"""CREATE OR REPLACE FUNCTION rate(n int) RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN
                IF n < 5 THEN RETURN (SELECT r FROM public.{low}); END IF;
                RETURN (SELECT r FROM public.high);
            END $$"""
    )


def test_an_on_commit_view_watches_the_tables_of_its_functions(db):
    define_rate(db, "low")
    db.execute(
        f"CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto, refresh_on_commit) AS {QUERY}"
    )
    for write in "UPDATE low SET r = 11", "INSERT INTO t VALUES (7)", "UPDATE high1 SET r = 21":
        db.execute(write)
        check_exact(db, "v", QUERY)
    define_rate(db, "high")
    check_exact(db, "v", QUERY)
    db.execute("DROP TABLE low; UPDATE high SET r = 22")
    check_exact(db, "v", QUERY)
    db.execute("DROP MATERIALIZED VIEW v")
    assert value(db, "SELECT count(*) FROM protonbase.tables") == 0


@pytest.mark.parametrize("call", ["refresh('v', cascade => true)", "refresh_all()"])
def test_a_view_that_a_function_reads_is_upstream(db, call):
    define_rate(db, "up")
    db.execute(f"CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto) AS {QUERY} WITH NO DATA")
    create_view(db, "up", "TABLE low")
    db.execute("REFRESH MATERIALIZED VIEW v; UPDATE low SET r = 11")
    db.execute(f"SELECT protonbase.{call}")
    assert value(db, "SELECT rate FROM v") == 11
