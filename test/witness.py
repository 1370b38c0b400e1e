"""Watches a table's change log from outside, through a view and through time travel."""

from typing import Any

from cluster import Connection, value
from exact import check_exact, create_view, last_action


class Witness:
    """Notes what some columns of a table hold, and later finds the same in its history."""

    def __init__(self, db: Connection, table: str = "t", columns: str = "id, n") -> None:
        self.db, self.table, self.columns = db, table, columns
        self.view = f"{table}_witness"
        self.marks: list[tuple[Any, list[Any]]] = []
        create_view(db, self.view, self.query(table))
        self.mark()

    def query(self, source: str) -> str:
        return f"SELECT {self.columns} FROM {source}"

    def rows(self, source: str) -> list[Any]:
        return self.db.execute(
            f"SELECT r::text FROM ({self.query(source)}) r ORDER BY 1"
        ).fetchall()

    def past(self, instant: Any) -> str:
        return f"protonbase.as_of(NULL::{self.table}, '{instant}')"

    def mark(self) -> Any:
        instant = value(self.db, "SELECT clock_timestamp()")
        self.marks.append((instant, self.rows(self.table)))
        return instant

    def run(self, *statements: str) -> None:
        """Leaves their changes pending for the view."""
        for statement in statements:
            self.db.execute(statement)
            self.mark()

    def refresh(self) -> str:
        self.db.execute("SET protonbase.refresh_strategy = incremental")
        self.db.execute(f"REFRESH MATERIALIZED VIEW {self.view}")
        check_exact(self.db, self.view, self.query(self.table))
        return last_action(self.db, self.view)

    def check(self) -> None:
        """The log holds every change so far."""
        assert self.refresh() != "full"
        for instant, rows in self.marks:
            assert self.rows(self.past(instant)) == rows

    def check_cut(self) -> None:
        """The log says that it lost changes, and is whole from now on."""
        assert self.refresh() == "full"
        since = "SELECT history_since FROM protonbase.tables WHERE table_name = %s::regclass"
        assert value(self.db, since, [self.table]) > self.marks[0][0]
        self.marks.clear()
        self.mark()
        self.run(f"UPDATE {self.table} SET n = n + 1")
        self.check()
