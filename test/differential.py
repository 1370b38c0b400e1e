"""Compares query rewrite on with off, for generated views and queries near them.

Another session writes and refreshes all the while.  Each query is run both ways under one
snapshot, and must give the same columns and the same rows as text.  A seed repeats its views
and queries, but not the moments at which the writer commits.
"""

import argparse
import random
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psycopg

from cluster import Cluster, Connection, value
from rewriting import add_sales, answer, make_star, offer, reasons

LEAST_SHARE = 0.4
ZONES = ["UTC", "Europe/Berlin", "America/Sao_Paulo", "America/Havana"]

# Each table that may be joined, with the one that it needs and its conditions.
JOINS = {
    "shop": ("sale", ["{shop}.id = {sale}.shop"]),
    "region": ("shop", ["{shop}.region = {region}.id"]),
    "item": ("sale", ["{sale}.item = {item}.id"]),
    "promo": (
        "sale",
        ["{promo}.id = {sale}.promo"] * 3
        + ["{sale}.promo = {promo}.id AND {promo}.label = 'p0'", "{promo}.id > {sale}.promo"],
    ),
}
DAY, MONTH = "date_trunc('day', {sale}.at)", "date_trunc('month', {sale}.at)"
TIMES = [DAY, MONTH, "{sale}.at::date", "date_trunc('week', {sale}.at)"]
TIMES += ["date_trunc('hour', {sale}.at)", "extract(year FROM {sale}.at)"]
TIMES += ["date_trunc('quarter', {sale}.at)", "to_char({sale}.at, 'YYYY-MM')"]
DATES = ["{sale}.day", "date_trunc('month', {sale}.day)", "extract(quarter FROM {sale}.day)"]
NUMBERS = ["{sale}.shop", "{sale}.item", "{sale}.promo", "{sale}.qty", "{sale}.qty + {sale}.shop"]
NUMBERS += ["{shop}.id", "{shop}.size", "{shop}.region", "{region}.id", "{item}.weight"]
NUMBERS += ["{promo}.id", "coalesce({promo}.id, 2)"]
TEXTS = ["{shop}.city", "{region}.name", "{item}.kind", "{promo}.label"]
MEASURES = ["{sale}.qty", "{sale}.price", "{sale}.qty * {sale}.price", "{item}.weight"]
BOUNDS = ["'2024-01-01'", "'2024-02-05'", "date '2024-03-31'", "'2024-03-10'", "'2024-01-07 12:00'"]


@dataclass
class Draft:
    """A query, with {table} for each alias."""

    joins: dict[str, tuple[str, str]]  # the kind and the condition
    conditions: list[str]
    columns: list[str]
    aggregates: list[str]
    grouping: str = ""  # a pattern for the keys of GROUP BY, or DISTINCT
    having: str = ""

    def reads(self, expression: str) -> bool:
        return all(table in self.joins for table in JOINS if f"{{{table}}}" in expression)

    def readable(self, expressions: list[str]) -> list[str]:
        return list(dict.fromkeys(filter(self.reads, expressions)))


class Generator(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def some(self, items: list[str], least: int, most: int) -> list[str]:
        return self.sample(items, min(len(items), self.randint(least, most)))

    def join(self, table: str) -> tuple[str, str]:
        is_outer = self.chance(0.7 if table == "promo" else 0.15)
        return "LEFT JOIN" if is_outer else "JOIN", self.choice(JOINS[table][1])

    def condition(self, column: str) -> str:
        number = self.randrange(5)
        if column in TIMES + DATES:
            time = "{sale}.at" if column in TIMES else "{sale}.day"
            return f"{time} {self.choice(['>=', '<'] * 3 + ['>', '<='])} {self.choice(BOUNDS)}"
        tests = ["IS NULL", "IS NOT NULL"]
        if column in TEXTS:
            tests += [f"LIKE '%{number}'", "IN ('c1', 'k1', 'r1', 'p0', 'c2')", "<> 'k0'", "= 'c1'"]
        else:
            tests += [f"{op} {number}" for op in ["=", "<", ">", ">=", "<>"]]
            tests += [f"BETWEEN {number} AND 6", f"IN (1, 2, {number})", "= {sale}.shop"]
        return f"({column} {self.choice(tests)})"

    def aggregate(self, measures: list[str], keys: list[str]) -> str:
        """Over a measure, or now and then over what the view groups by."""
        numbers = [key for key in keys if key in NUMBERS]
        if keys and self.chance(0.2):
            return self.choice(["count(DISTINCT {})", "count({})", "max({})"]).format(
                self.choice(keys)
            )
        measure = self.choice(numbers if numbers and self.chance(0.2) else measures)
        call = self.choice(["count(*)", "sum({})", "avg({})", "count({})", "min({})"])
        call = call.format(measure)
        if keys and self.chance(0.15):
            call += f" FILTER (WHERE {self.condition(self.choice(keys))})"
        return call

    def view(self) -> Draft:
        draft = Draft({}, [], [], [])
        for table, (parent, _) in JOINS.items():
            if (parent == "sale" or parent in draft.joins) and self.chance(0.55):
                draft.joins[table] = self.join(table)
        plain = draft.readable(NUMBERS + TEXTS)
        draft.conditions = [self.condition(column) for column in self.some(plain, 0, 1)]
        draft.columns = self.some(plain, 1, 5) + self.some(TIMES[:5] + DATES[:2], 0, 1)
        if self.chance(0.25):
            draft.columns = draft.readable([*draft.columns, *MEASURES, "{sale}.at"])
            return draft
        draft.grouping = "DISTINCT" if self.chance(0.05) else "{}"
        if draft.grouping != "DISTINCT":
            calls = [f"{f}({m})" for m in MEASURES for f in ["sum", "count", "min"]]
            calls = [call for call in ["count(*)", *calls] if self.chance(0.93)]
            draft.aggregates = draft.readable([*calls, "count(DISTINCT {sale}.item)"])
            draft.having = "count(*) > 1" * self.chance(0.05)
        return draft

    def vary_joins(self, view: Draft) -> dict[str, tuple[str, str]]:
        joins: dict[str, tuple[str, str]] = {}
        for table, (parent, _) in JOINS.items():
            if parent != "sale" and parent not in joins:
                continue
            if table in view.joins and self.chance(0.8):
                joins[table] = view.joins[table]
            elif self.chance(0.4 if table in view.joins else 0.12):
                joins[table] = self.join(table)
        return joins

    def query(self, view: Draft) -> Draft:
        draft = Draft(self.vary_joins(view), [], [], [])
        keys = [column for column in view.columns if column in NUMBERS + TEXTS + TIMES + DATES]
        for family in TIMES, DATES:
            keys += self.some(family, 1, 2) if set(keys) & set(family) else []
        keys = draft.readable(keys + self.some(NUMBERS + TEXTS, 1, 1) * self.chance(0.3))
        draft.conditions = draft.readable(view.conditions) * self.chance(0.9)
        draft.conditions += [self.condition(column) for column in self.some(keys, 0, 2)]
        draft.columns = draft.readable(view.columns if self.chance(0.15) else self.some(keys, 0, 3))
        if not view.aggregates and draft.columns and self.chance(0.5):
            draft.grouping = view.grouping
        elif draft.columns and self.chance(0.05):
            draft.grouping = "DISTINCT"
        else:
            draft.grouping = self.choice(["{}"] * 8 + ["ROLLUP ({})", "GROUPING SETS ({})"])
            measures = draft.readable(MEASURES)
            draft.aggregates = [self.aggregate(measures, keys) for _ in range(self.randint(1, 3))]
            draft.aggregates += ["count(DISTINCT {sale}.item)"] * self.chance(0.08)
            if view.having or self.chance(0.15):
                draft.having = f"count(*) > {self.randrange(4)}"
        draft.conditions = draft.readable(draft.conditions)
        return draft

    def from_clause(self, draft: Draft) -> tuple[str, list[str]]:
        """The tables in one of several spellings, and the conditions that it leaves to WHERE."""

        def item(table: str) -> str:
            return self.choice([table] * 4 + [f"(SELECT * FROM {table})"]) + f" {{{table}}}"

        if all(kind == "JOIN" for kind, _ in draft.joins.values()) and self.chance(0.4):
            tables = self.some(["sale", *draft.joins], 5, 5)
            return ", ".join(map(item, tables)), [on for _, on in draft.joins.values()]
        text = item("sale")
        for table in sorted(self.some(list(draft.joins), 5, 5), key=lambda name: name == "region"):
            kind, on = draft.joins[table]
            if self.chance(0.3):
                text = f"({item(table)} {kind.replace('LEFT', 'RIGHT')} {text} ON {on})"
            else:
                text = f"({text} {kind} {item(table)} ON {on})"
        return text, []

    def spell(self, draft: Draft) -> str:
        tables, conditions = self.from_clause(draft)
        outputs = [f"{e} AS c{i}" for i, e in enumerate(draft.columns + draft.aggregates)]
        sql = f"SELECT {'DISTINCT ' * (draft.grouping == 'DISTINCT')}{', '.join(outputs)}"
        sql += f" FROM {tables}"
        if conditions := self.some(conditions + draft.conditions, 99, 99):
            sql += f" WHERE {' AND '.join(conditions)}"
        if draft.aggregates and draft.columns:
            keys = ", ".join(str(i + 1) for i in range(len(draft.columns)))
            sql += f" GROUP BY {draft.grouping.format(keys)}"
        if draft.having:
            sql += f" HAVING {draft.having}"
        sql = sql.format(**{t: f"{t[0]}{t[1]}{self.randrange(9)}" for t in ["sale", *JOINS]})
        return self.choice([sql] * 5 + [f"WITH w AS ({sql}) SELECT * FROM w"])

    def embed(self, sql: str) -> str:
        """The query itself, or a larger one of which it is a part."""
        return self.choice(
            [sql] * 12
            + [
                f"SELECT r.name, q.* FROM region r LEFT JOIN ({sql}) q ON q.c0::text > r.id::text",
                f"SELECT id, (SELECT count(q.c0) + id FROM ({sql}) q) FROM region",
                f"WITH t AS ({sql}) SELECT * FROM t UNION ALL SELECT * FROM t WHERE c0 IS NULL",
            ]
        )

    def write(self) -> str:
        number, id = self.randrange(12), self.randrange(1, 400)
        return self.choice(
            [
                f"UPDATE sale SET qty = nullif({number}, 7), price = price + 1 WHERE id % 97 = {id % 97}",
                f"UPDATE sale SET shop = {number % 10}, promo = nullif({number}, 5) WHERE id = {id}",
                f"UPDATE sale SET at = at + interval '{number * 5} hours' WHERE id = {id}",
                f"DELETE FROM sale WHERE id = {id}",
                f"INSERT INTO sale VALUES ({id}, 9, 11, 1, '2024-03-31 01:30Z') ON CONFLICT DO NOTHING",
                f"UPDATE shop SET city = 'c{number % 4}', region = {number % 3} WHERE id = {id % 10}",
                f"UPDATE item SET kind = nullif('k{number % 4}', 'k3') WHERE id = {id % 12}",
                f"INSERT INTO promo VALUES ({number}, 'p{id % 2}') ON CONFLICT DO NOTHING",
                f"DELETE FROM promo WHERE id = {number}",
            ]
        )


@contextmanager
def writing(cluster: Cluster, seed: int, counts: Counter[str]) -> Iterator[None]:
    """Has another session write and refresh meanwhile."""
    db, dice, done = cluster.connect("differential"), Generator(seed), threading.Event()

    def run() -> None:
        while not done.wait(0.01):
            with suppress(psycopg.errors.DeadlockDetected, psycopg.errors.UndefinedTable):
                db.execute("REFRESH MATERIALIZED VIEW v" if dice.chance(0.1) else dice.write())
                counts["concurrent writes"] += 1

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def compare(db: Connection, dice: Generator, query: str) -> bool:
    """Returns whether the query was rewritten."""
    answered = "SELECT protonbase_store.queries_answered('v'::regclass)"
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    if dice.chance(0.15):
        conflicts = psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected
        with suppress(*conflicts), db.transaction():
            db.execute(dice.write())
    before = value(db, answered)
    ours = answer(db, query)
    was_rewritten = bool(value(db, answered) > before)
    reason = "" if was_rewritten else reasons(db, query).get("v", "")
    db.execute("SET LOCAL protonbase.query_rewrite = off")
    theirs = answer(db, query)
    db.execute("ROLLBACK")
    if ours != theirs:
        raise AssertionError(f"other answers:\n{ours[0]} {ours[1] - theirs[1]}\n"
                             f"as written:\n{theirs[0]} {theirs[1] - ours[1]}")  # fmt: skip
    if "fail" in reason:
        raise AssertionError(reason)
    return was_rewritten


def try_view(db: Connection, seed: int, queries: int, counts: Counter[str]) -> None:
    dice = Generator(seed)
    zone, view = dice.choice(ZONES), dice.view()
    definition = dice.spell(view)
    db.execute(f"SET TimeZone = '{zone}'; DROP MATERIALIZED VIEW IF EXISTS v")
    offer(db, "v", definition)
    for number in range(queries):
        query = dice.embed(dice.spell(dice.query(view) if number else view))
        try:
            counts["rewritten"] += compare(db, dice, query)
        except (AssertionError, psycopg.Error) as error:
            place = f"--seed {seed} --views 1, in {zone}\nview: {definition}\nquery: {query}"
            raise AssertionError(f"{place}\n{error}") from None
        counts["queries"] += 1


def run(cluster: Cluster, seed: int, views: int, queries: int) -> Counter[str]:
    """Fails at the first difference, or if few queries were rewritten."""
    counts: Counter[str] = Counter()
    db = cluster.create_database("differential")
    make_star(db, 300)
    add_sales(db, 1000, 1040)
    db.execute("SET protonbase.query_rewrite = force; SET client_min_messages = warning")
    with writing(cluster, seed, counts):
        for number in range(views):
            try_view(db, seed + number, queries, counts)
    print(", ".join(f"{count} {what}" for what, count in sorted(counts.items())))
    if counts["rewritten"] < LEAST_SHARE * counts["queries"] or not counts["concurrent writes"]:
        raise AssertionError(f"too little was tested: {counts}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="differential", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    parser.add_argument("--views", type=int, default=500)
    parser.add_argument("--queries", type=int, default=25, help="for each view")
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}")
    with Cluster() as cluster:
        cluster.init()
        cluster.start()
        run(cluster, arguments.seed, arguments.views, arguments.queries)


if __name__ == "__main__":
    main()
