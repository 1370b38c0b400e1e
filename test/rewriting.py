"""A small star schema, and ways to learn whether a query was answered from a view."""

from collections import Counter
from typing import Any

from cluster import Connection, value

SCHEMA = """
CREATE TABLE region (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE shop (id int PRIMARY KEY, region int NOT NULL REFERENCES region,
                   city varchar(20), size int);
CREATE TABLE item (id bigint PRIMARY KEY, kind text, weight numeric(6, 2));
CREATE TABLE promo (id int PRIMARY KEY, label text);
CREATE TABLE sale (id int PRIMARY KEY, shop int NOT NULL REFERENCES shop,
                   item int NOT NULL REFERENCES item, promo int, at timestamptz NOT NULL,
                   day date, qty int, price numeric, ratio float8);
INSERT INTO region SELECT g, 'r' || g FROM generate_series(0, 2) g;
INSERT INTO shop SELECT g, g % 3, nullif('c' || g % 5, 'c4'), g % 4 FROM generate_series(0, 9) g;
INSERT INTO item SELECT g, nullif('k' || g % 4, 'k3'), g / 4.0 FROM generate_series(0, 11) g;
INSERT INTO promo SELECT g, nullif('p' || g % 2, 'p1') FROM generate_series(0, 3) g;
"""


def add_sales(db: Connection, first: int, last: int) -> None:
    db.execute(f"""
        INSERT INTO sale
        SELECT g, g % 9, g % 11, nullif(g % 7, 6),
               timestamptz '2023-12-01 00:00Z' + g * 7919 % 3500 * interval '1 hour',
               date '2023-12-01' + nullif(g * 31 % 100, 0), nullif(g % 6, 5),
               nullif(g % 13, 0) * 1.25, g / 7.0
        FROM generate_series({first}, {last}) g""")


def make_star(db: Connection, sales: int = 400) -> None:
    db.execute(SCHEMA)
    add_sales(db, 1, sales)
    db.execute("ANALYZE region, shop, item, promo, sale")


def offer(db: Connection, view: str, query: str) -> None:
    db.execute(
        f"CREATE MATERIALIZED VIEW {view} WITH (refresh_mode = auto, query_rewrite) AS {query}"
    )


def views_read(db: Connection, query: str, options: str = "ANALYZE") -> set[str]:
    """The views that EXPLAIN shows to be read fresh."""
    nodes, views = [value(db, f"EXPLAIN ({options}, FORMAT JSON) {query}")[0]["Plan"]], set()
    for node in nodes:
        nodes += node.get("Plans", [])
        if node.get("Custom Plan Provider") == "Fresh Read":
            views.add(node["Relation Name"])
    return views


def answer(db: Connection, query: str) -> tuple[Any, ...]:
    """All that a client is told of the columns, and the rows as text; in order if it has one."""
    result = db.execute(query).pgresult
    assert result is not None
    fields = range(result.nfields)
    columns = [(result.fname(i), result.ftype(i), result.fmod(i), result.ftable(i)) for i in fields]
    rows = [tuple(result.get_value(n, i) for i in fields) for n in range(result.ntuples)]
    return columns, rows if "ORDER BY" in query.rpartition(")")[2] else Counter(rows)


def as_written(db: Connection, query: str) -> tuple[Any, ...]:
    mode = value(db, "SHOW protonbase.query_rewrite")
    db.execute("SET protonbase.query_rewrite = off")
    result = answer(db, query)
    db.execute(f"SET protonbase.query_rewrite = {mode}")
    return result


def reasons(db: Connection, query: str) -> dict[str, str]:
    """Why each candidate is not used."""
    sql = "SELECT view_name::text, reason FROM protonbase.explain_rewrite(%s) WHERE NOT used"
    return {row[0]: row[1] for row in db.execute(sql, [query])}


def check_rewritten(db: Connection, query: str, *views: str) -> None:
    assert views_read(db, query) == set(views), (query, reasons(db, query))
    assert answer(db, query) == as_written(db, query), query


def check_refused(db: Connection, query: str, view: str, reason: str) -> None:
    assert views_read(db, query) == set(), query
    assert reason in reasons(db, query)[view], query
