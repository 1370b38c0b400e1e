"""Changes a view, and then a column under it, while an application writes and reads.

usage: migration.py CONNINFO

Run it in an empty database that has the extension.  No session of the application may fail,
and at the end the views must equal their queries.
"""

import itertools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg

SCHEMA = """
CREATE TABLE shop (id int PRIMARY KEY, region text);
CREATE TABLE sale (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, shop int, cents int);
CREATE INDEX ON sale (shop);
INSERT INTO shop SELECT i, (ARRAY['north', 'south'])[1 + i % 2] FROM generate_series(0, 19) i;
INSERT INTO sale (shop, cents) SELECT i % 20, i % 900 - 50 FROM generate_series(1, 5000) i;

CREATE MATERIALIZED VIEW by_shop WITH (refresh_mode = incremental, refresh_interval = '100 ms') AS
    SELECT shop, count(*) AS sales, sum(cents) AS cents, min(id) AS first_sale
    FROM sale GROUP BY shop;
CREATE MATERIALIZED VIEW total WITH (refresh_mode = incremental) AS
    SELECT sum(cents) AS cents FROM by_shop"""

# Each is a transaction of its own, so that none keeps its locks for the next.
MIGRATIONS = [
    # Refunds no longer count, "sales" goes, and "region" comes from a table that is new to it.
    """SELECT protonbase.replace_query('by_shop', $$
           SELECT shop, sum(cents) AS cents, min(sale.id) AS first_sale, region
           FROM sale JOIN shop ON shop.id = sale.shop
           WHERE cents > 0 GROUP BY shop, region $$)""",
    # PostgreSQL locks the table to rewrite it.  by_shop.first_sale becomes a bigint with it.
    "ALTER TABLE sale ALTER id TYPE bigint",
]

# It names its columns, and none that the migration takes away.
APPLICATION = [
    "INSERT INTO sale (shop, cents) VALUES (%(n)s %% 20, %(n)s %% 700 - 50)",
    "UPDATE shop SET region = reverse(region) WHERE id = %(n)s %% 20",
    "SELECT cents FROM by_shop WHERE shop = %(n)s %% 20",
]


def serve(conninfo: str, statement: str, stop: threading.Event) -> int:
    """Runs a statement again and again, and returns how often."""
    with psycopg.connect(conninfo, autocommit=True) as db:
        for count in itertools.count(1):
            db.execute(statement, {"n": count})
            if stop.wait(0.002):
                break
    return count


def main(conninfo: str) -> None:
    stop = threading.Event()
    with psycopg.connect(conninfo, autocommit=True) as db, ThreadPoolExecutor() as pool:
        db.execute(SCHEMA)
        sessions = [pool.submit(serve, conninfo, statement, stop) for statement in APPLICATION]
        try:
            for migration in MIGRATIONS:
                time.sleep(0.2)
                db.execute(migration)
        finally:
            stop.set()
        print(f"{sum(session.result() for session in sessions)} statements ran, and none failed")

        db.execute("SELECT protonbase.refresh('total', cascade => true)")
        wrong = db.execute("SELECT v.* FROM protonbase.views, protonbase.verify(view_name) v")
        print(f"{wrong.rowcount} rows are wrong")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
