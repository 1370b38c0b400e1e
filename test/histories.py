"""Reading all that a relation's history says, to compare it before and after."""

from typing import Any

from psycopg import Connection

from cluster import value
from rollups import rows


def instant(db: Connection) -> str:
    return str(value(db, "SELECT clock_timestamp()::text"))


def as_text(db: Connection, source: str) -> list[str]:
    return sorted(row for (row,) in db.execute(f"SELECT r::text FROM ({source}) r"))


def past(db: Connection, relation: str, at: str, columns: str = "*") -> list[str]:
    return as_text(db, f"SELECT {columns} FROM protonbase.as_of(NULL::{relation}, '{at}')")


def answers(db: Connection, relation: str, instants: list[str]) -> dict[str, Any]:
    """Rows are JSON, since a restore may put columns in another order."""
    null = f"NULL::{relation}"
    return {
        "as_of": [
            as_text(db, f"SELECT to_jsonb(a) FROM protonbase.as_of({null}, '{at}') a")
            for at in instants
        ],
        **{
            function: as_text(db, f"SELECT to_jsonb(f) FROM protonbase.{function}({null}, NULL) f")
            for function in ("versions", "changes")
        },
        "transactions": rows(db, f"protonbase.transactions({null})"),
    }


def files_hold(db: Connection, relation: str, text: str) -> bool:
    """Is the text anywhere in the files of the relation's log, or of its indexes?"""
    db.execute("CHECKPOINT")
    return bool(
        value(
            db,
            """SELECT bool_or(position(%s::bytea IN pg_read_binary_file(pg_relation_filepath(f))) > 0)
               FROM protonbase_store.logs l JOIN pg_class c ON c.oid = l.log,
                    unnest(ARRAY[c.oid, nullif(c.reltoastrelid, 0)]
                           || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = c.oid)) f
               WHERE l.relid = %s::regclass""",
            [text, relation],
        )
    )
