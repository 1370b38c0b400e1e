"""A read of a stream commits only if its statement took in the whole batch."""

import psycopg
import pytest

from cluster import value

READ = "protonbase.read_stream(NULL::t, 's')"
UNSEEN = psycopg.errors.CardinalityViolation

STOP_SHORT = [
    f"SELECT * FROM {READ} LIMIT 2",
    f"SELECT * FROM {READ} OFFSET 1",
    f"SELECT * FROM {READ} ORDER BY (data).n DESC FETCH FIRST ROW ONLY",
    f"SELECT {READ} LIMIT 2",
    f"SELECT count(*) FROM (SELECT FROM {READ} LIMIT 1) s",
    f"SELECT FROM {READ}, generate_series(1, 2) LIMIT 4",
    f"SELECT 'x' UNION ALL SELECT op FROM {READ} LIMIT 3",
    f"SELECT (SELECT op FROM {READ} LIMIT 1)",
    f"SELECT EXISTS (SELECT FROM {READ})",
    f"WITH batch AS (SELECT * FROM {READ}) TABLE batch LIMIT 1",
    f"WITH w AS (INSERT INTO copy SELECT (data).n FROM {READ} LIMIT 1) SELECT",
    f"INSERT INTO copy SELECT (data).n FROM {READ} LIMIT 1",
    "TABLE next_events LIMIT 1",
    f"DO $$ DECLARE e record; BEGIN SELECT * INTO e FROM {READ}; END $$",
    f"DECLARE c CURSOR FOR SELECT * FROM {READ}; FETCH 2 FROM c",
    f"BEGIN; SAVEPOINT a; SELECT FROM {READ} LIMIT 1; RELEASE a; SAVEPOINT b; ROLLBACK TO b; COMMIT",
    f"BEGIN; SELECT FROM {READ} LIMIT 1; PREPARE TRANSACTION 'p'",
]

TAKE_ALL = [
    f"SELECT * FROM {READ} LIMIT 3",
    f"SELECT * FROM {READ} ORDER BY (data).n LIMIT 100",
    f"SELECT * FROM {READ} WHERE (data).n = 1 LIMIT 2",
    f"SELECT count(*) FROM {READ} LIMIT 1",
    f"SELECT ARRAY(SELECT op FROM {READ}) LIMIT 1",
    f"SELECT FROM {READ} JOIN copy ON n = (data).n",
    f"WITH w AS (INSERT INTO copy SELECT (data).n FROM {READ} RETURNING n) TABLE w LIMIT 1",
    f"WITH b AS (SELECT * FROM {READ}), w AS (INSERT INTO copy SELECT (data).n FROM b) TABLE b LIMIT 1",
    f"DO $$ DECLARE n int; BEGIN SELECT count(*) INTO n FROM {READ}; END $$",
    f"DO $$ DECLARE e record; BEGIN FOR e IN SELECT * FROM {READ} LOOP END LOOP; END $$",
    f"DO $$ DECLARE e record; BEGIN FOR e IN SELECT * FROM {READ} LOOP COMMIT; END LOOP; END $$",
    f"DECLARE c CURSOR FOR SELECT * FROM {READ}; FETCH 2 FROM c; FETCH 1 FROM c",
    f"BEGIN; SELECT FROM {READ} LIMIT 1; ROLLBACK; SELECT FROM {READ}",
    f"BEGIN; SAVEPOINT a; SELECT FROM {READ} LIMIT 1; ROLLBACK TO a; SELECT FROM {READ}; COMMIT",
]


@pytest.fixture
def db(db):
    db.execute(
        f"""CREATE TABLE t (n int); CREATE TABLE copy (n int);
            SELECT protonbase.create_stream('s', 't');
            CREATE VIEW next_events AS SELECT * FROM {READ}"""
    )
    return db


def pending(db):
    return value(db, "SELECT pending_changes FROM protonbase.streams")


def test_a_read_that_stops_short_fails_and_loses_nothing(db):
    db.execute("INSERT INTO t VALUES (1), (2), (3)")
    for script in STOP_SHORT:
        with pytest.raises(UNSEEN, match='stream "s" that left events unseen'):
            db.execute(script)
        assert pending(db) == 3, script
    assert value(db, f"SELECT array_agg((data).n) FROM {READ}") == [1, 2, 3]


def test_a_read_that_takes_in_its_batch_commits(db):
    for script in TAKE_ALL:
        db.execute("TRUNCATE copy; INSERT INTO t VALUES (1), (2), (3)")
        db.execute(script)
        assert pending(db) == 0, script
