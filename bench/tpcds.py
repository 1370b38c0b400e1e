"""Loads TPC-DS from a folder of the kit's tpcds.sql, dsdgen's NAME.dat and dsqgen's N.sql."""

import re
from collections.abc import Iterator
from pathlib import Path

import psycopg

from cluster import Connection

# The tables of each channel, with the prefixes of their columns, and what numbers its orders.
CHANNELS = [
    ({"store_sales": "ss", "store_returns": "sr"}, "ticket_number"),
    ({"catalog_sales": "cs", "catalog_returns": "cr"}, "order_number"),
    ({"web_sales": "ws", "web_returns": "wr"}, "order_number"),
]
FACTS = {table: prefix for tables, _ in CHANNELS for table, prefix in tables.items()}

# The tables that are loaded for one item in ten.
THINNED = FACTS | {"inventory": "inv"}

# The columns that queries join on.
INDEXED = r"(_sk|_order_number|_ticket_number|^d_week_seq)$"


def columns_of(db: Connection, table: str) -> dict[str, str]:
    """The names of a table's columns, in order, with their types."""
    columns = """SELECT attname, atttypid::regtype::text FROM pg_attribute
                 WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum"""
    return {row[0]: row[1] for row in db.execute(columns, [table])}


def chunks(path: Path, item_field: int | None) -> Iterator[bytes]:
    """The lines of a file.  Given the field of their item, only those of one item in ten."""
    with open(path, "rb") as data:
        while lines := data.readlines(1 << 20):
            if item_field is not None:
                items = (int(line.split(b"|", item_field + 1)[item_field]) for line in lines)
                # Six keys in a row hold all the revisions of three items.
                lines = [
                    x for x, item in zip(lines, items, strict=True) if (item - 1) // 6 % 10 == 0
                ]
            yield b"".join(lines)


def load(db: Connection, folder: Path) -> None:
    """Creates the tables, with their primary keys and, but for the inventory, INDEXED."""
    schema = (folder / "tpcds.sql").read_text()
    for table, body in re.findall(r"create table (\w+)\s*\((.*?)\);", schema, re.DOTALL):
        definitions, *primary = re.split(r",\s*primary key", body)
        if not primary:
            continue
        db.execute(f"CREATE TABLE {table} ({definitions})")
        names = list(columns_of(db, table))
        item_field = names.index(f"{THINNED[table]}_item_sk") if table in THINNED else None
        options = "DELIMITER '|', NULL '', ENCODING 'LATIN1'"
        with db.cursor().copy(f"COPY {table} FROM STDIN ({options})") as copy:
            for chunk in chunks(folder / f"{table}.dat", item_field):
                copy.write(chunk)
        db.execute(f"ALTER TABLE {table} ADD PRIMARY KEY {primary[0]}")
        for name in names:
            if re.search(INDEXED, name) and f"({name}" not in primary[0] and table != "inventory":
                db.execute(f"CREATE INDEX ON {table} ({name})")
    db.execute("VACUUM ANALYZE")


def with_alias(text: str, start: int) -> str:
    """Gives a name to the subquery whose parenthesis opens there."""
    depth = 0
    for end in range(start, len(text)):
        depth += {"(": 1, ")": -1}.get(text[end], 0)
        if depth == 0:
            break
    return f"{text[: end + 1]} unnamed_{start} {text[end + 1 :]}"


def query(db: Connection, folder: Path, number: int) -> tuple[str, str]:
    """The first statement of a query as PostgreSQL takes it, and distinct names for its columns."""
    text = re.sub(r"--.*", "", (folder / f"{number}.sql").read_text()).split(";")[0]
    text = re.sub(r"(\d+) days\)", r"interval '\1 days')", text)
    if level := re.search(r"(grouping\(\w+\)\+grouping\(\w+\)) as lochierarchy", text):
        text = text.replace("when lochierarchy", f"when {level[1]}")
    while True:
        prefix = "SELECT * FROM ("
        try:
            columns = db.execute(f"{prefix}{text}) q LIMIT 0").description or []
            return text, ", ".join(f"c{i}" for i in range(len(columns)))
        except psycopg.errors.SyntaxError as error:
            if "must have an alias" not in str(error):
                raise
            text = with_alias(text, int(error.diag.statement_position or 0) - 1 - len(prefix))


def other_values(db: Connection, table: str, order: str) -> str:
    """A select list that makes a new sale or return of an old one."""
    values = []
    for name, kind in columns_of(db, table).items():
        if name.endswith(order):
            values.append(f"-{name}")
        elif name.endswith("_date_sk"):
            values.append(f"{name} + 9")
        elif name.endswith("_quantity"):
            values.append(f"101 - {name}")
        else:
            values.append(f"{name} + 1" if kind == "numeric" else name)
    return ", ".join(values)


def replace_sales(db: Connection, one_in: int, turn: int) -> None:
    """Deletes one sale in so many of each channel, with its returns, and inserts as many."""
    for tables, order in CHANNELS:
        for table, prefix in tables.items():
            key = f"{prefix}_{order}::bigint * 1000003 + {prefix}_item_sk"
            db.execute(
                f"""WITH old AS (
                        DELETE FROM {table}
                        WHERE {prefix}_{order} > 0 AND abs(hashint8({key})::bigint) % {one_in} = {turn}
                        RETURNING *)
                    INSERT INTO {table} SELECT {other_values(db, table, order)} FROM old"""
            )
