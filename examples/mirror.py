"""Keeps a table equal to a view, by following a stream of the view's changes.

usage: mirror.py CONNINFO VIEW TABLE KEY_COLUMN

The table has the view's columns and a primary key.  Each batch is read and applied in one
transaction, so a consumer that is killed at any point loses and repeats nothing.
"""

import select
import sys
from typing import Any

import psycopg
from psycopg import sql

Connection = psycopg.Connection[tuple[Any, ...]]

BATCH_ROWS = 1000


class Mirror:
    def __init__(self, db: Connection, view: str, table: str, key: str) -> None:
        self.db, self.view, self.stream = db, view, f"mirror {table}"
        self.names = {
            "view": sql.Identifier(view),
            "table": sql.Identifier(table),
            "key": sql.Identifier(key),
        }

    def execute(self, query: str, *parameters: object) -> psycopg.Cursor[tuple[Any, ...]]:
        return self.db.execute(sql.SQL(query).format(**self.names), parameters)

    def start(self) -> None:
        """On the first run, creates a stream whose first batch is the whole view."""
        with self.db.transaction():
            known = "SELECT FROM protonbase.streams WHERE stream_name = %s"
            if self.execute(known, self.stream).rowcount == 0:
                self.execute("DELETE FROM {table}")
                create = """SELECT protonbase.create_stream(
                                %s, quote_ident(%s)::regclass, 'upsert', initial_rows => true)"""
                self.execute(create, self.stream, self.view)

    def apply_batch(self) -> int:
        """Returns the number of events, which is 0 once the table has caught up."""
        with self.db.transaction():
            read = "SELECT op, data::text FROM protonbase.read_stream(NULL::{view}, %s, %s)"
            events = self.execute(read, self.stream, BATCH_ROWS).fetchall()
            for op, row in events:
                if op in ("-D", "+U"):
                    self.execute("DELETE FROM {table} WHERE {key} = (%s::{table}).{key}", row)
                if op in ("+I", "+U"):
                    self.execute("INSERT INTO {table} SELECT (%s::{table}).*", row)
        return len(events)


def main(conninfo: str, view: str, table: str, key: str) -> None:
    with (
        psycopg.connect(conninfo, autocommit=True) as db,
        psycopg.connect(conninfo, autocommit=True) as listener,
    ):
        listener.execute("LISTEN protonbase")
        mirror = Mirror(db, view, table, key)
        mirror.start()
        while True:
            while mirror.apply_batch():
                pass
            # A refresh that changes a view notifies.  What it says does not matter here.
            select.select([listener], [], [])
            listener.pgconn.consume_input()
            while listener.pgconn.notifies():
                pass


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
