"""The wide18 workload: its databases, its changes, and a tuned SQL delta."""

import re
from collections.abc import Callable
from pathlib import Path

from cluster import Connection, value
from measure import Run

SCRIPT = (Path(__file__).parent / "wide18.sql").read_text()
QUERY = SCRIPT.partition("CREATE VIEW wide18_query AS\n")[2].rstrip(";\n")
FROM = QUERY[QUERY.index("FROM orders") :]
ALIASES = dict(re.findall(r"(?:FROM|JOIN) (\w+) +(\w+)", FROM))

# For each turn, the statement to run on each table.  No two turns change the same rows.
Change = Callable[[int], dict[str, str]]


def database(run: Run, name: str = "bench", orders: int = 0, extension: bool = True) -> Connection:
    """Connects to a new copy of the workload, which is loaded once for each size."""
    orders = orders or run.orders
    template = f"wide18_{orders}"
    with run.cluster.connect() as admin:
        if not value(admin, "SELECT count(*) FROM pg_database WHERE datname = %s", [template]):
            with run.cluster.create_database(template, extension=False) as db:
                db.execute(f"SET wide18.orders = {orders}; {SCRIPT}")
                db.execute("VACUUM")
    return run.cluster.create_database(name, extension, template)


def narrowed(tables: int) -> str:
    """The query over just its first tables."""
    aliases = list(ALIASES.values())[:tables]
    items = map(str.strip, QUERY[len("SELECT") : QUERY.index("FROM")].split(","))
    columns = ", ".join(item for item in items if item.split(".")[0] in aliases)
    return f"SELECT {columns} {' '.join(FROM.splitlines()[:tables])}"


def with_join_columns() -> str:
    columns = sorted(set(re.findall(r"\w+\.\w+", FROM)) - {"o.id"})
    items = "".join(f", {column} AS {column.replace('.', '_')}" for column in columns)
    return QUERY.replace(FROM, f"{items} {FROM}")


def spread(count: int, among: int, first: int) -> str:
    """So many ids, evenly spread over the table."""
    step = max(1, among // count)
    return f"generate_series({1 + first % step}, {among}, {step})"


def update(table: str, assignments: str, ids: str) -> dict[str, str]:
    return {table: f"UPDATE {table} SET {assignments} WHERE id = ANY (ARRAY(SELECT {ids}))"}


def new_products(count: int, orders: int) -> Change:
    assignments = "product_id = (product_id + 4000) % 20000 + 1, amount = amount + 1"
    return lambda turn: update("orders", assignments, spread(count, orders, turn))


def new_city(turn: int) -> dict[str, str]:
    return update(
        "customer", "city_id = (city_id + 6) % 2000 + 1", str(1 + 7919 * (turn + 1) % 50500)
    )


def rename(table: str, ids: str) -> dict[str, str]:
    column = "status" if table in ("payment", "shipment") else "name"
    return update(table, f"{column} = {column} || '.'", ids)


def several_tables(orders: int) -> Change:
    """500 rows of five tables."""
    return lambda turn: (
        new_products(300, orders)(turn)
        | rename("payment", f"{spread(80, orders // 20, turn)} * 20 - 1")
        | rename("shipment", f"{spread(80, orders // 20, turn)} * 20 - 3")
        | rename("customer", spread(35, 49000, turn))
        | rename("product", spread(5, 20000, turn))
    )


def every_table(orders: int) -> Change:
    def change(turn: int) -> dict[str, str]:
        statements = new_products(1, orders)(turn)
        for table in list(ALIASES)[1:]:
            statements |= rename(table, str(1 + 2 * (turn % 12)))
        return statements

    return change


def inserts(orders: int) -> Change:
    return lambda turn: {
        "orders": f"""INSERT INTO orders
            SELECT id + {orders * (turn + 1)}, placed_at, amount, customer_id, product_id,
                   seller_id, campaign_id, channel_id, device_id, coupon_id
            FROM orders WHERE id = ANY (ARRAY(SELECT {spread(500, orders, turn)}))"""
    }


def deletes(orders: int) -> Change:
    return lambda turn: {
        "orders": f"DELETE FROM orders WHERE id = ANY (ARRAY(SELECT {spread(500, orders, turn)}))"
    }


def late_payments(orders: int) -> Change:
    """Every tenth order starts unpaid."""
    return lambda turn: {
        "payment": f"""INSERT INTO payment SELECT i * 10, i * 10, 'late'
            FROM {spread(min(500, orders // 400), orders // 10, turn)} i ON CONFLICT DO NOTHING"""
    }


def write(db: Connection, statements: dict[str, str]) -> dict[str, list[int]]:
    """Makes the change in one transaction, and returns the ids that it wrote in each table."""
    with db.transaction():
        return {
            table: [row[0] for row in db.execute(f"{sql} RETURNING id")]
            for table, sql in statements.items()
        }


class TunedDelta:
    """An indexed copy of the result, of which prepared statements replace given orders."""

    def __init__(self, db: Connection) -> None:
        self.db = db
        db.execute(
            f"""CREATE TABLE tuned AS {QUERY};
                ALTER TABLE tuned ADD PRIMARY KEY (id);
                ANALYZE tuned;
                SET jit = off; SET join_collapse_limit = 1; SET random_page_cost = 1.1;
                PREPARE retract(int[]) AS DELETE FROM tuned WHERE id = ANY ($1);
                PREPARE rejoin(int[]) AS INSERT INTO tuned {QUERY} WHERE o.id = ANY ($1)"""
        )

    def statements(self, written: dict[str, list[int]]) -> str:
        """What to time.  Finding the orders that changed, and the better plan, is free."""
        keys = set(written.get("orders", []))
        for table in written.keys() - {"orders"}:
            touched = f"SELECT o.id {FROM} WHERE {ALIASES[table]}.id = ANY (%s)"
            keys.update(row[0] for row in self.db.execute(touched, [written[table]]))
        self.db.execute(
            f"SET plan_cache_mode = force_{'generic' if len(keys) <= 2000 else 'custom'}_plan"
        )
        array = ",".join(map(str, sorted(keys)))
        return f"EXECUTE retract('{{{array}}}'); EXECUTE rejoin('{{{array}}}')"
