"""Compares protonbase.blame with an oracle that runs the query in every state that it needs."""

import functools
import re
from collections import Counter
from dataclasses import dataclass

import psycopg

from .draft import Dice, render
from .queries import Queries
from .runner import CONDITIONS, INTEGER_TYPES, MAX_ROWS, Unfair
from .schema import Relation

COLUMNS = {"id": "int", "a": "int", "b": "int", "note": "text"}
# Each table, and whether id is its key.
TABLES = {"keyed": True, "other": True, "bag": False}
FEATURES = {"joins", "outer_joins", "nesting", "union_all", "aggregates", "grouping_sets"}
FEATURES |= {"distinct", "set_operations", "subqueries", "lateral", "functions", "windows"}
FEATURES |= {"limit", "recursion", "spellings"}


@dataclass(frozen=True)
class Change:
    table: str
    before: str | None
    after: str | None

    def events(self):
        if self.before and self.after:
            return [(self.table, "-U", self.before), (self.table, "+U", self.after)]
        return [(self.table, "-D" if self.before else "+I", self.before or self.after)]


def applied(state, changes):
    """A state is a sorted tuple of (table, row as text)."""
    rows = Counter(state)
    rows.subtract((change.table, change.before) for change in changes if change.before)
    rows.update((change.table, change.after) for change in changes if change.after)
    return tuple(sorted(rows.elements()))


def culprits(rows, state, changes):
    """The changes of one transaction that the manual blames; None if they only count together."""
    final = rows(applied(state, changes))
    if rows(state) == final:
        return []
    needed, others = [], []
    for i, change in enumerate(changes):
        without = rows(applied(state, changes[:i] + changes[i + 1 :]))
        (others if without == final else needed).append(change)
    partial = applied(state, needed)
    if rows(partial) != final:
        enough = [c for c in others if rows(applied(partial, [c])) == final]
        needed += enough or [c for c in others if rows(applied(partial, [c])) != rows(partial)]
    return needed or None


class Case:
    """One seed's tables, views and transactions."""

    def __init__(self, db, seed):
        self.db, self.dice = db, Dice(seed, FEATURES)
        self.script, self.views, self.transactions = [], {}, []
        self.state = ()
        self.results = functools.cache(self.run_query)

    def execute(self, sql):
        self.script.append(sql)
        return self.db.execute(sql)

    def row(self, key):
        number = ["0", "1", "1", "2", "3", ""]
        return f"({key},{','.join(map(self.dice.choice, [number, number, ['x', 'y', '']]))})"

    def draw_changes(self, table, count):
        """Never both a removal and an addition, which a view may be unable to tell apart."""
        dice = self.dice
        rows = [row for name, row in self.state if name == table]
        keys = [int(row[1:].partition(",")[0]) for row in rows]
        removes = dice.chance(0.4)
        changes = []
        for key in dice.sample(range(6), count):
            old = rows[keys.index(key)] if key in keys else None
            if old and TABLES[table] and dice.chance(0.7):
                changes.append(Change(table, old, self.row(key)))
            elif old and removes:
                changes.append(Change(table, old, None))
            elif not removes and not (old and TABLES[table]):
                copies = 2 if not TABLES[table] and dice.chance(0.2) else 1
                changes += [Change(table, None, self.row(key))] * copies
        return [change for change in changes if change.before != change.after]

    def commit(self, changes):
        statements = []
        for table, before, after in ((c.table, c.before, c.after) for c in changes):
            if before:
                first = f"SELECT min(ctid) FROM {table} r WHERE r::text = '{before}'"
                statements.append(f"DELETE FROM {table} WHERE ctid = ({first})")
            if after:
                statements.append(f"INSERT INTO {table} SELECT ('{after}'::{table}).*")
        cursor = self.execute("; ".join(["SELECT pg_current_xact_id()::text", *statements]))
        self.transactions.append((cursor.fetchone()[0], self.state, changes))
        self.state = applied(self.state, changes)

    def write(self):
        dice = self.dice
        tables = dice.some(list(TABLES), 1, dice.choice([1, 3]))
        self.commit([c for t in tables for c in self.draw_changes(t, dice.choice([1, 1, 2, 4]))])

    def create_view(self, upstream):
        name = f"v{len(self.views)}"
        queries = Queries(self.dice, [Relation(table, COLUMNS) for table in TABLES], upstream)
        queries.budget = min(queries.budget, 3)
        query = queries.query()
        self.views[name] = sql = render(query.sql, set())[0]
        self.results(self.state, name)
        self.execute(f"CREATE MATERIALIZED VIEW {name} WITH (refresh_mode = incremental) AS {sql}")
        return Relation(name, query.columns())

    def refresh(self):
        self.execute("; ".join(f"REFRESH MATERIALIZED VIEW {view}" for view in self.views))

    def run_query(self, state, view):
        """The view's rows in that state, each as text and then by column."""
        tables = [
            f"{table} AS MATERIALIZED (SELECT * FROM unnest(ARRAY"
            f"{[row for name, row in state if name == table]}::public.{table}[]))"
            for table in TABLES
        ]
        views = [f"{name} AS MATERIALIZED ({query})" for name, query in self.views.items()]
        source = f"SELECT r::text, to_jsonb(r) FROM {view} r LIMIT {MAX_ROWS + 1}"
        rows = self.db.execute(f"WITH {', '.join(tables + views)} {source}").fetchall()
        if len(rows) > MAX_ROWS:
            raise Unfair
        return rows

    def draw_condition(self, view):
        """As SQL, and as a test of a row."""
        columns = self.db.execute(f"SELECT * FROM {view} LIMIT 0").description
        integers = [column.name for column in columns if column.type_code in INTEGER_TYPES]
        if not integers:
            return "true", lambda row: True
        column, test = self.dice.choice(integers), self.dice.choice(CONDITIONS)

        @functools.cache
        def passes(number):
            return self.db.execute(f"SELECT %s::bigint {test}", [number]).fetchone()[0]

        return f"{column} {test}", lambda row: passes(row[column])

    def check(self, view, condition, passes, since, transactions):
        """Returns how many transactions were rightly blamed, and how many cleared."""

        def rows(state):
            return Counter(text for text, row in self.results(state, view) if passes(row))

        verdicts = [(xid, cs, culprits(rows, state, cs)) for xid, state, cs in transactions]
        found = self.execute(
            f"""SELECT xid::text, table_name::text, op, data
                FROM protonbase.blame(NULL::{view}, '{condition}', '{since}')"""
        ).fetchall()
        order = [xid for xid, _, _ in transactions]
        xids = [row[0] for row in found]
        assert xids == [xid for xid in order for _ in range(xids.count(xid))], f"{xids} of {order}"
        for xid, changes, blamed in verdicts:
            actual = Counter(row[1:] for row in found if row[0] == xid)
            expected = Counter(
                e for c in (changes if blamed is None else blamed) for e in c.events()
            )
            agrees = actual and actual <= expected if blamed is None else actual == expected
            assert agrees, f"transaction {xid}: {list(actual)}, not {list(expected)}"
        return Counter("cleared" if blamed == [] else "blamed" for _, _, blamed in verdicts)

    def play(self):
        self.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public; SET jit = off")
        for table, has_key in TABLES.items():
            columns = f"id int{' PRIMARY KEY' * has_key}, a int, b int, note text"
            self.execute(f"CREATE TABLE {table} ({columns}) USING protonbase")
        self.commit([Change(t, None, self.row(key)) for t in TABLES for key in range(4)])
        since = self.db.execute("SELECT now()::text").fetchone()[0]
        self.write()
        first = self.create_view([])
        self.create_view([first] * 6)
        for _ in range(7):
            self.write()
            if self.dice.chance(0.3):
                self.refresh()
        self.refresh()
        reached = self.transactions[1:]

        # These are pending, though the first may have got as far as the view upstream.
        self.write()
        further = self.transactions[1:]
        self.execute("REFRESH MATERIALIZED VIEW v0")
        self.write()
        counts = Counter()
        for view, transactions in ("v0", further), ("v1", reached):
            for condition in ("true", lambda row: True), self.draw_condition(view):
                counts += self.check(view, *condition, since, transactions)
        counts["through a view"] += bool(re.search(r"\bv0\b", self.views["v1"]))
        return counts


def try_seed(db, seed):
    """Counts of what was compared.  A difference raises an error that shows the script."""
    case = Case(db, seed)
    try:
        return case.play()
    except Unfair:
        return Counter(["too large"])
    except (AssertionError, psycopg.Error) as error:
        script = "".join(f"{statement};\n" for statement in case.script)
        raise AssertionError(f"seed {seed}: {error}\n{script}") from None
