"""What the tests of restore() and undo() share."""

from collections import Counter

import pytest

from cluster import value

KEEP = "WITH (history_retention = '1 day')"


@pytest.fixture(scope="module")
def database(session_cluster):
    session_cluster.create_database("reverting").close()
    with session_cluster.connect() as admin:
        admin.execute("CREATE ROLE clerk")
    yield "reverting"
    with session_cluster.connect() as admin:
        admin.execute("DROP DATABASE reverting (FORCE)")
        admin.execute("DROP ROLE clerk")


@pytest.fixture
def db(cluster, database):
    """A connection with an empty schema, which is quicker to make than a database."""
    db = cluster.connect(database)
    db.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    db.execute("GRANT USAGE ON SCHEMA public TO PUBLIC")
    return db


def now(db):
    return value(db, "SELECT clock_timestamp()")


def commit(db, sql):
    """Runs statements as one transaction, and returns its ID."""
    with db.transaction():
        db.execute(sql)
        return value(db, "SELECT pg_current_xact_id()::text")


def contents(db, *tables):
    return [Counter(db.execute(f"SELECT t::text FROM {t} t").fetchall()) for t in tables]


def undo(db, xid):
    return value(db, "SELECT protonbase.undo(%s)", [xid])


def restore(db, tables, instant, condition="true"):
    return value(db, "SELECT protonbase.restore(%s, %s, %s)", [tables, instant, condition])


def notices(db):
    messages = []
    db.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    return messages
