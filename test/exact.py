"""Creates and refreshes incremental views, and checks them against their queries."""

from typing import Any

from cluster import Connection, value

# As in the history, but "whole" where the change left an operator nothing to reuse.
ACTION = "CASE WHEN reason ~ 'recomputed whole' THEN 'whole' ELSE action END"


def create_view(db: Connection, view: str, query: str) -> None:
    db.execute(f"CREATE MATERIALIZED VIEW {view} WITH (refresh_mode = incremental) AS {query}")


def last_action(db: Connection, view: str) -> str:
    latest = f"""SELECT {ACTION} FROM protonbase.refresh_history
                 WHERE view_name = %s::regclass ORDER BY refresh_id DESC LIMIT 1"""
    return str(value(db, latest, [view]))


def difference_query(view: str, query: str) -> str:
    """Gives up to ten rows, as text, with how many more times the view has each than the query."""
    return f"""SELECT data, sum(sign)::int
               FROM (SELECT (r.*)::text, 1 FROM {view} r
                     UNION ALL SELECT (r.*)::text, -1 FROM ({query}) r) both_sides(data, sign)
               GROUP BY data HAVING sum(sign) <> 0 LIMIT 10"""


def difference(db: Connection, view: str, query: str) -> list[tuple[Any, ...]]:
    return db.execute(difference_query(view, query)).fetchall()


def check_exact(db: Connection, view: str, query: str) -> None:
    if rows := difference(db, view, query):
        raise AssertionError(f"{view} differs by {rows} from its query:\n{query}")


def refresh_and_check(db: Connection, views: dict[str, str]) -> None:
    """Refreshes each view from its delta, and compares it with its query."""
    db.execute("SET protonbase.refresh_strategy = incremental")
    for view, query in views.items():
        db.execute(f"REFRESH MATERIALIZED VIEW {view}")
        if last_action(db, view) == "full":
            raise AssertionError(f"{view} was recomputed:\n{query}")
        check_exact(db, view, query)
