"""One seed's script: tables, views over them, then rounds of changes and refreshes."""

from dataclasses import dataclass

from .draft import Dice
from .expressions import USER_FUNCTIONS
from .indirection import create_barrier, create_functions
from .queries import Queries
from .schema import Relation, column_value, many_rows, new_table, row

PLANNER_SETTINGS = ["enable_seqscan", "enable_hashjoin", "enable_nestloop", "enable_hashagg"]


@dataclass
class Step:
    """A statement.  After one that names a view, that view must equal the query.

    With `fresh`, the statement is a fresh read of the view, and is what must equal it.
    """

    sql: str
    view: str = ""
    query: str = ""
    incremental: bool = False
    fresh: bool = False


class Scenario:
    def __init__(self, seed, features):
        self.dice = dice = Dice(seed, features)
        self.steps = []
        self.tables = []
        self.upstream = []
        # For each incremental view: its name, its query, and the mark that drops it.
        self.views = []

        # Tables this small would never get a screen.
        if seed % 3:
            self.steps.append(Step("SET protonbase.debug_screens = on"))
        if dice.chance(0.3):
            self.add(f"SET {dice.choice(PLANNER_SETTINGS)} = off")
        for _ in range(dice.randint(2, 4)):
            self.create_table()
        if dice.chance(0.25, "bulk"):
            self.add(many_rows(dice, dice.choice(self.tables)))
            self.add("SET work_mem = '64kB'")
        for statement in USER_FUNCTIONS * ("user_functions" in features):
            self.add(statement)
        for _ in range(4):
            self.create_view()
        for _ in range(dice.randint(4, 7)):
            dice.pick(
                (6, None, self.plain_round),
                (2, "transactions", self.transaction_round),
                (1, "prepared", self.prepared_round),
                (1, "maintenance", self.maintenance_round),
            )()
        self.refresh(1)

    def add(self, sql, mark=None):
        self.steps.append(Step(self.dice.optional(sql, mark=mark)))

    def create_table(self):
        dice = self.dice
        table, statements = new_table(dice)
        mark = dice.mark()
        for statement in statements:
            self.add(statement, mark)
        if dice.chance(0.9):
            self.add(self.insert(table, dice.randint(4, 10)))
        if dice.chance(0.3):
            self.add(f"ANALYZE {table.name}")
        self.tables.append(table)
        if "sql_functions" in dice.features:
            for statement in create_functions(dice, table):
                self.add(statement)
        if dice.chance(0.2, "barriers"):
            view, statement = create_barrier(dice, table)
            self.add(statement)
            self.upstream.append(view)

    def create_view(self):
        dice = self.dice
        if dice.chance(0.1, "pipelines"):
            name, query = dice.name("plain"), Queries(dice, self.tables, self.upstream).view()
            self.add(f"CREATE VIEW {name} AS {query.sql}")
            self.upstream.append(Relation(name, query.columns()))
        name, query = dice.name("v"), Queries(dice, self.tables, self.upstream).view()
        mark = dice.mark()
        sql = f"CREATE MATERIALIZED VIEW {name} WITH (refresh_mode = incremental) AS {query.sql}"
        if dice.chance(0.1):
            sql += dice.optional(f" WITH NO DATA;\nREFRESH MATERIALIZED VIEW {name}")
        self.steps.append(Step(dice.optional(sql, mark=mark), name, query.sql))
        self.views.append((name, query.sql, mark))
        if dice.chance(0.4, "pipelines"):
            self.upstream.append(Relation(name, query.columns()))

    def refresh(self, probability=0.85, may_recompute=False):
        """Refreshes most views, so that some lag; a few by recomputing, to go on from there."""
        dice = self.dice
        for name, query, mark in self.views:
            read = f"SELECT * FROM protonbase.fresh(NULL::{name})"
            self.steps.append(
                Step(dice.optional(dice.optional(read), mark=mark), name, query, fresh=True)
            )
        for name, query, mark in self.views:
            if not dice.chance(probability):
                continue
            incremental = dice.chance(0.95)
            sql = f"REFRESH MATERIALIZED VIEW {name}"
            if not incremental:
                strategy = "SET protonbase.refresh_strategy"
                sql = f"{strategy} = full; {sql}; {strategy} = incremental"
            incremental = incremental and not may_recompute
            self.steps.append(
                Step(dice.optional(dice.optional(sql), mark=mark), name, query, incremental)
            )

    # Rounds.

    def change(self, low, high, tables=None):
        for _ in range(self.dice.randint(low, high)):
            statement = self.dice.pick(
                (6, None, self.insert),
                (7, None, self.update),
                (3, None, self.delete),
                (1, None, self.change_key),
                (1, None, self.upsert),
                (1, None, self.merge),
                (1, None, self.reinsert),
                (0.3, "truncate", self.truncate),
            )
            self.add(statement(self.dice.choice(tables or self.tables)))

    def plain_round(self):
        """Changes to one table, which have paths of their own, or to several."""
        if self.dice.chance(0.4):
            self.change(1, 2, [self.dice.choice(self.tables)])
        else:
            self.change(2, 6)
        self.refresh()

    def transaction_round(self):
        dice, transaction, savepoint = self.dice, self.dice.mark(), self.dice.mark()
        isolation = dice.choice(["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
        self.add(f"BEGIN{dice.optional(f' ISOLATION LEVEL {isolation}')}", transaction)
        self.change(0, 2)
        self.refresh(0.5)
        self.add("SAVEPOINT s", savepoint)
        self.change(1, 2)
        self.refresh(0.3)
        self.add(dice.choice(["ROLLBACK TO s", "RELEASE s"]), savepoint)
        self.change(0, 2)
        self.refresh(0.3)
        self.change(0, 1)
        self.add("COMMIT" if dice.chance(0.8) else "ROLLBACK", transaction)
        self.refresh()

    def prepared_round(self):
        """A prepared transaction stands in for another session that commits late."""
        dice, mark = self.dice, self.dice.mark()
        late, *others = dice.sample(self.tables, len(self.tables))
        self.add("BEGIN", mark)
        self.add(dice.choice([self.insert, self.update, self.delete])(late))
        self.add("PREPARE TRANSACTION 'late'", mark)
        self.change(1, 2, others)
        self.refresh()
        self.add(f"{dice.choice(['COMMIT', 'COMMIT', 'ROLLBACK'])} PREPARED 'late'", mark)
        self.refresh()

    def maintenance_round(self):
        """What a DBA does while changes are pending."""
        dice, table = self.dice, self.dice.choice(self.tables)
        self.change(1, 2, [table])
        statements = [
            f"VACUUM FULL {table.name}",
            f"VACUUM ANALYZE {table.name}",
            f"CREATE INDEX ON {table.name} (b, a)",
            "SELECT protonbase.prune()",
            f"ALTER TABLE {table.name} ADD {dice.name('added')} int DEFAULT 7",
        ]
        if table.key and table.not_null and dice.chance(0.25):
            statements, table.key = (
                [f"ALTER TABLE {table.name} DROP CONSTRAINT {table.name}_pkey"],
                [],
            )
        self.add(statement := dice.choice(statements))
        self.change(0, 2, [table])
        self.refresh(1, may_recompute=statement.startswith("ALTER"))

    # Statements that change a table, and never violate its key.

    def where(self):
        dice = self.dice
        by_id = f"id = {dice.randrange(9)}"
        conditions = [
            by_id,
            by_id,
            f"a = {dice.randrange(5)}",
            "b IS NULL",
            "id % 2 = 0",
            "b < 2",
            "a > 2",
        ]
        return "" if dice.chance(0.08) else dice.optional(f" WHERE {dice.choice(conditions)}")

    def insert(self, table, count=None):
        rows = [row(self.dice, table) for _ in range(count or self.dice.randint(1, 3))]
        rows += rows[:1] * self.dice.chance(0.25)
        conflict = " ON CONFLICT DO NOTHING" if table.key else ""
        return f"INSERT INTO {table.name} VALUES {self.dice.listed(rows)}{conflict}"

    def assignments(self, table):
        dice = self.dice
        items = []
        for column in dice.some([name for name in table.columns if name not in table.key], 1, 2):
            old = f"{table.name}.{column}"
            values = [column_value(dice, table, column)] * 4 + [old]
            values += [f"({old} + 1) % 5"] * 2 * (table.columns[column] == "int")
            items.append(f"{column} = {dice.choice(values)}")
        return dice.listed(items)

    def update(self, table):
        return f"UPDATE {table.name} SET {self.assignments(table)}{self.where()}"

    def delete(self, table):
        if self.dice.chance(0.3) and not table.partitioned:
            # One of several identical rows.
            first = f"SELECT ctid FROM {table.name} r{self.where()} ORDER BY r::text LIMIT 1"
            return f"DELETE FROM {table.name} WHERE ctid = ({first})"
        return f"DELETE FROM {table.name}{self.where()}"

    def change_key(self, table):
        old, new = self.dice.sample(range(9), 2)
        free = f"NOT EXISTS (SELECT FROM {table.name} WHERE id = {new})"
        return f"UPDATE {table.name} SET id = {new} WHERE id = {old} AND {free}"

    def upsert(self, table):
        if not table.key:
            return self.insert(table)
        action = f"ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {self.assignments(table)}"
        return f"INSERT INTO {table.name} VALUES {row(self.dice, table)} {action}"

    def merge(self, table):
        ids = self.dice.listed([f"({i})" for i in self.dice.sample(range(9), 3)])
        return (
            f"MERGE INTO {table.name} USING (VALUES {ids}) s(k) ON id = k"
            f" WHEN MATCHED AND b < 2 THEN DELETE"
            f" WHEN MATCHED THEN UPDATE SET {self.assignments(table)}"
            f" WHEN NOT MATCHED THEN INSERT (id, a) VALUES (k, k % 5)"
        )

    def reinsert(self, table):
        """Deletes rows and puts them back in one statement, to no net effect."""
        deleted = f"DELETE FROM {table.name}{self.where()} RETURNING *"
        return f"WITH d AS ({deleted}) INSERT INTO {table.name} TABLE d"

    def truncate(self, table):
        partition = self.dice.choice(["", "_0", "_1"]) if table.partitioned else ""
        refill = self.dice.optional(f"; {self.insert(table, 5)}")
        return f"TRUNCATE {table.name}{partition}{refill}"
