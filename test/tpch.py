"""Loads the TPC-H tables and queries from a folder of dbgen's NAME.tbl and qgen's N.sql."""

import re
from pathlib import Path

from cluster import Connection

MONEY = "numeric(15, 2)"

TABLES = {
    "region": "r_regionkey int, r_name char(25), r_comment text",
    "nation": "n_nationkey int, n_name char(25), n_regionkey int, n_comment text",
    "supplier": f"""s_suppkey int, s_name char(25), s_address text, s_nationkey int,
        s_phone char(15), s_acctbal {MONEY}, s_comment text""",
    "customer": f"""c_custkey int, c_name text, c_address text, c_nationkey int,
        c_phone char(15), c_acctbal {MONEY}, c_mktsegment char(10), c_comment text""",
    "part": f"""p_partkey int, p_name text, p_mfgr char(25), p_brand char(10), p_type text,
        p_size int, p_container char(10), p_retailprice {MONEY}, p_comment text""",
    "partsupp": f"""ps_partkey int, ps_suppkey int, ps_availqty int, ps_supplycost {MONEY},
        ps_comment text""",
    "orders": f"""o_orderkey int, o_custkey int, o_orderstatus char(1), o_totalprice {MONEY},
        o_orderdate date, o_orderpriority char(15), o_clerk char(15), o_shippriority int,
        o_comment text""",
    "lineitem": f"""l_orderkey int, l_partkey int, l_suppkey int, l_linenumber int,
        l_quantity {MONEY}, l_extendedprice {MONEY}, l_discount {MONEY}, l_tax {MONEY},
        l_returnflag char(1), l_linestatus char(1), l_shipdate date, l_commitdate date,
        l_receiptdate date, l_shipinstruct char(25), l_shipmode char(10), l_comment text""",
}

# Each table's primary key, then its foreign keys.
KEYS = {
    "region": ["r_regionkey"],
    "nation": ["n_nationkey", "n_regionkey"],
    "supplier": ["s_suppkey", "s_nationkey"],
    "customer": ["c_custkey", "c_nationkey"],
    "part": ["p_partkey"],
    "partsupp": ["ps_partkey, ps_suppkey", "ps_suppkey"],
    "orders": ["o_orderkey", "o_custkey"],
    "lineitem": ["l_orderkey, l_linenumber", "l_partkey, l_suppkey", "l_suppkey"],
}


def load(db: Connection, folder: Path) -> None:
    for table, columns in TABLES.items():
        db.execute(f"CREATE TABLE {table} ({columns})")
        with (
            db.cursor().copy(f"COPY {table} FROM STDIN (DELIMITER '|')") as copy,
            open(folder / f"{table}.tbl", "rb") as data,
        ):
            while lines := data.readlines(1 << 20):
                copy.write(b"".join(lines).replace(b"|\n", b"\n"))
        primary, *foreign = KEYS[table]
        db.execute(f"ALTER TABLE {table} ADD PRIMARY KEY ({primary})")
        for key in foreign:
            db.execute(f"CREATE INDEX ON {table} ({key})")
    db.execute("VACUUM ANALYZE")


def query(db: Connection, folder: Path, number: int) -> str:
    """The text of a query, once the view that it may need is created.

    qgen prints the row limit as a statement of its own, and a precision for days
    that PostgreSQL does not take.
    """
    text = re.sub(r"--.*|(?<=day) \(3\)", "", (folder / f"{number}.sql").read_text())
    select = ""
    for statement in map(str.strip, text.split(";")):
        if statement.startswith("create view"):
            db.execute(statement.replace("create", "create or replace", 1))
        elif statement.startswith("select") or re.fullmatch(r"limit \d+", statement):
            select += f"{statement}\n"
    return select


def replace_orders(db: Connection, one_in: int, turn: int) -> None:
    """Deletes one order in so many, with its lines, and inserts as many under new keys."""
    db.execute(
        f"""WITH old_orders AS (
                DELETE FROM orders
                WHERE o_orderkey > 0 AND abs(hashint4(o_orderkey)::bigint) % {one_in} = {turn}
                RETURNING *),
            old_lines AS (
                DELETE FROM lineitem USING old_orders WHERE l_orderkey = o_orderkey
                RETURNING lineitem.*),
            new_orders AS (
                INSERT INTO orders
                SELECT -o_orderkey, o_custkey, o_orderstatus, o_totalprice + 1, o_orderdate + 9,
                       o_orderpriority, o_clerk, o_shippriority, o_comment
                FROM old_orders)
            INSERT INTO lineitem
            SELECT -l_orderkey, l_partkey, l_suppkey, l_linenumber, 51 - l_quantity,
                   round(l_extendedprice / l_quantity * (51 - l_quantity), 2), l_discount, l_tax,
                   l_returnflag, l_linestatus, l_shipdate + 9, l_commitdate + 9,
                   l_receiptdate + 9, l_shipinstruct, l_shipmode, l_comment
            FROM old_lines"""
    )
