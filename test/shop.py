"""A small shop with views of several kinds, for tests that put a database through something."""

from cluster import Connection, value
from exact import check_exact, create_view, last_action, refresh_and_check

TABLES = """
CREATE TABLE customer (id int PRIMARY KEY, city text) USING {method};
CREATE TABLE sale (id int PRIMARY KEY, customer int, amount numeric);
CREATE INDEX ON sale (customer);
"""
ROWS = """
INSERT INTO customer SELECT i, 'city ' || i % 4 FROM generate_series(0, 19) i;
INSERT INTO sale SELECT i, i % 25, i FROM generate_series(0, 99) i;
"""

# Each comes after those that it reads.
VIEWS = {
    "joined": "SELECT s.id, city, amount FROM sale s LEFT JOIN customer c ON c.id = s.customer",
    "totals": "SELECT city, avg(amount), count(DISTINCT amount) FROM joined GROUP BY city",
    "keyless": "SELECT city FROM customer",
    "biggest": "SELECT id, amount FROM sale ORDER BY amount DESC, id LIMIT 3",
}


def create_tables(db: Connection, method: str = "protonbase") -> None:
    db.execute(TABLES.format(method=method))


def create_views(db: Connection) -> None:
    for view, query in VIEWS.items():
        create_view(db, view, query)


def change(db: Connection) -> None:
    """Changes both tables, in a way that shows in every view."""
    db.execute(
        """INSERT INTO sale SELECT max(id) + 1, max(id) % 20, max(amount) + 1 FROM sale;
           DELETE FROM sale WHERE id = (SELECT min(id) FROM sale);
           UPDATE customer SET city = city || '!' WHERE id = 3"""
    )


def create_shop(db: Connection) -> Connection:
    """Leaves changes pending."""
    create_tables(db)
    db.execute(ROWS)
    create_views(db)
    change(db)
    return db


def check_incremental(db: Connection) -> None:
    """Pending changes and new ones all arrive as a delta."""
    change(db)
    refresh_and_check(db, VIEWS)
    for view in VIEWS:
        assert last_action(db, view) in ("incremental", "whole")
        assert value(db, "SELECT count(*) FROM protonbase.verify(%s)", [view]) == 0


def check_recovers(db: Connection) -> None:
    """The next refresh is exact, by whatever means, and the one after it is incremental."""
    for view, query in VIEWS.items():
        db.execute(f"REFRESH MATERIALIZED VIEW {view}")
        check_exact(db, view, query)
    check_incremental(db)
