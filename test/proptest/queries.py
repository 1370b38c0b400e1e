"""Queries that nest every operator, each with a result that is one definite multiset.

The columns of every query are named c0, c1 and so on.  `outer` is the scope of the
enclosing query, when this one is correlated with it.
"""

from dataclasses import dataclass

from .expressions import Column, Expressions, canonical, of_kind, tie_breaker
from .lookups import lookup_condition, lookup_key
from .recursions import recursive_query
from .schema import Relation, literal
from .spellings import rewritable_query
from .windows import at_the_ends, over_peers, over_rows


@dataclass
class Query:
    sql: str
    kinds: list[str]

    def columns(self):
        return {f"c{i}": kind for i, kind in enumerate(self.kinds)}


def scope_of(relation, alias):
    return [
        Column(f"{alias}.{name}", kind, key=name in relation.key)
        for name, kind in relation.columns.items()
    ]


class Queries:
    """Generates one view's query over the given tables and earlier views."""

    def __init__(self, dice, tables, views):
        self.dice = dice
        self.tables = tables
        self.relations = tables + views
        self.ctes = []
        self.expressions = Expressions(dice, self.subquery, tables)
        # How many more joins and nested queries the view may have.
        self.budget = dice.choice([1, 2, 2, 3, 3, 4, 5, 6])
        # Nested queries that could stand alone; the shrinker tries each as the whole view.
        self.parts = []

    def view(self):
        query = self.division() if self.dice.chance(0.04, "division") else self.query()
        for part in self.parts:
            if part is not query:
                query.sql = self.dice.optional(query.sql, part.sql)
        return query

    def spend(self, probability=1.0, feature=None):
        if self.budget <= 0 or not self.dice.chance(probability, feature):
            return False
        self.budget -= 1
        return True

    def query(self, outer=(), allow_with=True):
        nests = self.budget > 0
        shape = self.dice.pick(
            (10, None, self.select),
            (7, "aggregates", self.aggregate),
            (1, "distinct", self.distinct),
            (1, "distinct", self.distinct_on),
            (3, "windows", self.window),
            (1, "windows", lambda outer: at_the_ends(self, outer)),
            (2, "limit", self.limit),
            (2 * nests, "union_all", self.union_all),
            (2 * nests, "set_operations", self.set_operation),
            (2 * nests * allow_with, "nesting", self.with_query),
            (1 * nests * allow_with, "recursion", self.recursive),
            (4 * nests * (not outer), "spellings", lambda _: rewritable_query(self)),
        )
        query = shape(outer)
        if not outer and not self.ctes:
            self.parts.append(query)
        return query

    # FROM and WHERE.  An item of FROM is its text and its scope.

    def named(self, relation):
        alias = self.dice.name("x")
        return f"{relation.name} {alias}", scope_of(relation, alias)

    def derived(self, query, prefix=""):
        return self.named(Relation(f"{prefix}({query.sql})", query.columns()))

    def item(self):
        dice = self.dice
        if self.ctes and dice.chance(0.6):
            return self.named(dice.choice(self.ctes))
        if self.spend(0.25, "nesting"):
            return self.derived(self.query())
        if dice.chance(0.03, "functions"):
            rows = [f"({literal(dice, 'int')}, {literal(dice, 'text')})" for _ in range(3)]
            text, scope = self.derived(Query(f"VALUES {dice.listed(rows)}", ["int", "text"]))
            return f"{text}(c0, c1)", scope
        if self.spend(0.08, "outer_joins"):
            return self.join_using()
        text, scope = self.named(dice.choice(self.relations))
        if dice.chance(0.04, "whole_rows"):
            scope.append(Column(f"to_json({text.split()[1]})", "json", plain=False))
        return text, scope

    def join_using(self):
        """A join whose merged column belongs to neither side."""
        dice, alias = self.dice, self.dice.name("j")
        (left, left_scope), (right, right_scope) = map(self.named, dice.choices(self.tables, k=2))
        kind, column = dice.choice(["INNER", "LEFT", "RIGHT", "FULL"]), dice.choice(["id", "a"])
        text = f"({left} {kind} JOIN {right} USING ({column}) AS {alias})"
        return text, [Column(f"{alias}.{column}", "int"), *left_scope, *right_scope]

    def joined(self):
        text, scope = self.item()
        while self.spend(0.5):
            join = self.dice.pick(
                (0.1, None, lambda _: ("", [])),
                (4, "joins", self.inner_join),
                (4, "outer_joins", self.outer_join),
                (4, "outer_joins", self.lookups),
                (2, "lateral", self.lateral_join),
                (1, "functions", self.function_join),
            )
            clause, columns = join(scope)
            text, scope = text + self.dice.optional(clause), scope + columns
        return text, scope

    def right_side(self):
        if not self.dice.chance(0.2):
            return self.item()
        text, scope = self.item()
        inner = self.dice.chance(0.5) or "outer_joins" not in self.dice.features
        clause, columns = self.inner_join(scope) if inner else self.outer_join(scope)
        self.budget -= 1
        return self.dice.optional(f"({text}{clause})", text), scope + columns

    def condition(self, left, right, needs_equality=False):
        dice, expressions = self.dice, self.expressions
        equality = expressions.equality(left, right)
        if not needs_equality and dice.chance(0.15):
            return dice.optional(lookup_condition(self, left, right), equality)
        if not needs_equality and dice.chance(0.2):
            alternatives = [
                expressions.scalar("bool", left + right),
                equality.replace(" = ", " IS NOT DISTINCT FROM "),
                equality.replace(" = ", " < "),
                f"({equality} OR {expressions.equality(left, right)})",
                self.either_case(equality, left, right),
            ]
            return dice.optional(dice.choice(alternatives), equality)
        if dice.chance(0.25):
            return equality + dice.optional(f" AND {expressions.scalar('bool', left + right)}")
        return equality

    def either_case(self, equality, *scopes):
        """An OR from which the planner derives the equality and a filter on each side."""

        def case():
            filters = [self.expressions.scalar("bool", scope, 1) for scope in scopes]
            return " AND ".join([equality, *filters])

        return f"({case()} OR {case()})"

    def inner_join(self, left):
        text, right = self.right_side()
        if self.dice.chance(0.08):
            return f" CROSS JOIN {text}", right
        return f" JOIN {text} ON {self.condition(left, right)}", right

    def outer_join(self, left):
        text, right = self.right_side()
        kind = self.dice.choice(["LEFT", "LEFT", "RIGHT", "FULL"])
        condition = self.condition(left, right, needs_equality=kind == "FULL")
        return f" {self.dice.optional(kind, 'INNER')} JOIN {text} ON {condition}", right

    def lookups(self, left):
        """A star or snowflake of joins, each to the whole key of a table."""
        dice, clauses, columns = self.dice, "", []
        keyed = [table for table in self.tables if table.key] or self.tables
        for _ in range(dice.randint(1, 4)):
            text, right = self.named(dice.choice(keyed))
            keys = [column for column in right if column.key] or right[:1]
            terms = [f"{key.sql} = {self.expressions.leaf('int', left + columns)}" for key in keys]
            condition = " AND ".join(terms)
            if dice.chance(0.1):
                condition += dice.optional(f" AND {self.expressions.scalar('bool', right)}")
            kind = "LEFT JOIN" if dice.chance(0.85) else "JOIN"
            clauses += dice.optional(f" {kind} {text} ON {condition}")
            columns += right
        return clauses, columns

    def lateral_join(self, left):
        text, right = self.derived(self.query(left), "LATERAL ")
        return f" {self.dice.choice(['JOIN', 'LEFT JOIN'])} {text} ON true", right

    def set_returning(self, scope):
        if of_kind(scope, "array"):
            return f"unnest({self.expressions.leaf('array', scope)})"
        return f"generate_series(1, {self.expressions.leaf('int', scope)} % 4)"

    def function_join(self, left):
        call = f"{self.set_returning(left)} WITH ORDINALITY"
        if self.dice.chance(0.5, "sql_functions"):
            argument = self.expressions.leaf("int", left)
            call = f"{self.dice.choice(self.tables).name}_rows(({argument})::int)"
        text, right = self.named(Relation(call, {"c0": "int", "c1": "int"}))
        return f" {self.dice.choice(['JOIN', 'LEFT JOIN'])} {text}(c0, c1) ON true", right

    def source(self, outer):
        """The FROM and WHERE clauses of a query, and their scope."""
        dice = self.dice
        text, scope = self.joined()
        terms = [self.condition(scope, outer)] if outer else []
        if self.spend(0.08, "joins"):
            other, columns = self.item()
            terms.append(self.condition(scope, columns))
            text, scope = f"{text}, {other}", scope + columns
        if dice.chance(0.3):
            terms.append(self.expressions.scalar("bool", scope))
        if dice.chance(0.15, "subqueries"):
            terms.append(self.subquery("bool", scope) or "true")
        if of_kind(scope, "time") and dice.chance(0.4, "clock"):
            column, operator = dice.choice(of_kind(scope, "time")), dice.choice(["<", ">", ">="])
            terms.append(f"{column.sql} {operator} now() - interval '{dice.randint(0, 20)} ms'")
        where = " AND ".join(dice.optional(term, "true") for term in terms)
        return f"FROM {text}{dice.optional(f' WHERE {where}') if terms else ''}", scope

    # Shapes of query.

    def project(self, columns, rest, modifier="", marks=None):
        items = [f"{column.sql} AS c{i}" for i, column in enumerate(columns)]
        sql = f"SELECT {modifier}{self.dice.listed(items, marks)} {rest}"
        return Query(sql, [column.kind for column in columns])

    def outputs(self, scope):
        """A select list, which often shows the first table's key, or every key."""
        keys = [column for column in scope if column.key]
        shown = self.dice.choice([[], [], keys, [key for key in keys if key in scope[:2]]])
        return shown + [self.expressions.output(scope) for _ in range(self.dice.randint(1, 4))]

    def select(self, outer):
        source, scope = self.source(outer)
        columns = self.outputs(scope)
        if outer and self.dice.chance(0.2):
            columns.append(self.dice.choice(outer))
        if self.dice.chance(0.04, "functions"):
            columns.append(Column(self.set_returning(scope), "int"))
        order = f" ORDER BY {self.expressions.sort_key(scope)}"
        if self.dice.chance(0.05, "limit"):
            source += self.dice.optional(order)
        return self.project(columns, source)

    def division(self):
        """Only the outermost select list is sure to see just the rows of the result."""
        source, scope = self.source(())
        x, y = (self.expressions.leaf("int", part) for part in (scope[:3], scope[-6:]))
        quotient = Column(f"100 / ({x} - {y} + {self.dice.randint(2, 4)})", "int")
        return self.project([*self.outputs(scope), quotient], source)

    def group_keys(self, scope):
        keys = self.dice.some([column for column in scope if column.kind != "json"], 0, 2)
        if of_kind(scope, "int") and self.dice.chance(0.12):
            return [lookup_key(self, scope), *keys[:1]]
        return [
            Column(f"({key.sql} % 2)", "int", plain=False)
            if key.kind == "int" and self.dice.chance(0.15)
            else key
            for key in keys
        ]

    def distinct_by_filters(self, scope):
        """DISTINCT aggregates that can share their counted values."""
        value = self.expressions.leaf("int", scope)
        filters = [f" FILTER (WHERE {self.expressions.scalar('bool', scope, 1)})" for _ in range(2)]
        return [
            Column(f"{function}(DISTINCT {value}){suffix}", kind, plain=False)
            for suffix in self.dice.some(["", *filters], 2, 3)
            for function, kind in [self.dice.choice([("count", "int"), ("sum", "num")])]
        ]

    def aggregate(self, outer):
        dice = self.dice
        source, scope = self.source(outer)
        keys = self.group_keys(scope)
        aggregates = [self.expressions.aggregate(scope) for _ in range(dice.randint(1, 3))]
        if dice.chance(0.12):
            aggregates += self.distinct_by_filters(scope)
        if keys:
            listed = grouping = ", ".join(key.sql for key in keys)
            if dice.chance(0.2, "grouping_sets"):
                sets = f"GROUPING SETS (({listed}), ({keys[-1].sql}), ())"
                grouping = dice.choice([f"ROLLUP ({listed})", f"CUBE ({listed})", sets])
                aggregates += [Column(f"grouping({listed})", "int", plain=False)] * dice.chance(0.5)
            source += f" GROUP BY {dice.optional(grouping, listed)}"
        keys = [canonical(key) for key in keys]
        grouped = keys + aggregates
        if dice.chance(0.2):
            source += dice.optional(f" HAVING {self.expressions.scalar('bool', grouped)}")
        columns = [key for key in keys if dice.chance(0.85)] + aggregates
        if dice.chance(0.25):
            columns.append(self.expressions.output(grouped))
        if dice.chance(0.08, "windows"):
            columns.append(self.expressions.peer_window(grouped))
        return self.project(columns, source)

    def distinct(self, outer):
        source, scope = self.source(outer)
        columns = [canonical(column) for column in self.dice.some(scope, 1, 3)]
        return self.project(columns, source, self.dice.optional("DISTINCT "))

    def total_order(self, scope):
        """Columns to show, their marks, and an order that ties only rows that show alike."""
        columns = self.dice.some(scope, 1, 4)
        marks = [self.dice.mark() for _ in columns]
        order = self.dice.listed([tie_breaker(column) for column in columns], marks)
        return columns, marks, self.dice.optional(f"{self.expressions.sort_key(scope)}, ") + order

    def distinct_on(self, outer):
        source, scope = self.source(outer)
        key = canonical(self.dice.choice(scope)).sql
        columns, marks, order = self.total_order(scope)
        rest = f"{source} ORDER BY {key}, {order}"
        return self.project(columns, rest, f"DISTINCT ON ({key}) ", marks)

    def limit(self, outer):
        dice = self.dice
        source, scope = self.source(outer)
        columns, marks, order = self.total_order(scope)
        count = dice.randint(1, 4)
        if dice.chance(0.1, "subqueries"):
            count = f"(SELECT count(*) % 4 FROM {dice.choice(self.tables).name})"
        if dice.chance(0.25):
            rest = f"{self.expressions.sort_key(scope)} FETCH FIRST {count} ROWS WITH TIES"
        else:
            offset = dice.optional(f" OFFSET {dice.randint(1, 2)}") if dice.chance(0.3) else ""
            rest = f"{order} LIMIT {count}{offset}"
        return self.project(columns, f"{source} ORDER BY {rest}", marks=marks)

    def window(self, outer):
        dice, expressions = self.dice, self.expressions
        source, scope = self.source(outer)
        columns, marks, order = self.total_order(scope)
        windows = [expressions.peer_window(scope) for _ in range(dice.randint(1, 2))]
        if dice.chance(0.5):
            # Alone, since it may number rows that show alike in any order.
            windows = [expressions.row_window(scope, columns[0], order)]
        if dice.chance(0.3):
            windows = over_peers(expressions, scope)
        elif dice.chance(0.4):
            windows = over_rows(expressions, scope, columns[0], order)
        query = self.project(columns + windows, source, marks=marks + [None] * len(windows))
        if query.kinds[-1] == "int" and dice.chance(0.3):
            text, scope = self.derived(query)
            return self.project(scope, f"FROM {text} WHERE {scope[-1].sql} <= 2")
        return query

    def combine(self, outer, operator, prepare):
        """A set operation, whose columns pass through `prepare`."""
        self.budget -= 1
        (left, left_scope), (right, right_scope) = self.source(outer), self.source(outer)
        shown = self.dice.some(left_scope, 1, 3)
        others = [Column(self.expressions.scalar(c.kind, right_scope), c.kind) for c in shown]
        marks = [self.dice.mark() for _ in shown]
        first = self.project([prepare(column) for column in shown], left, marks=marks)
        second = self.project([prepare(column) for column in others], right, marks=marks)
        return Query(first.sql + self.dice.optional(f" {operator} {second.sql}"), first.kinds)

    def union_all(self, outer):
        return self.combine(outer, "UNION ALL", lambda column: column)

    def set_operation(self, outer):
        operators = ["UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]
        return self.combine(outer, self.dice.choice(operators), canonical)

    def under_with(self, outer, cte, clause):
        self.ctes.append(cte)
        body = self.query(outer, allow_with=False)
        self.ctes.pop()
        return Query(self.dice.optional(f"WITH {clause} ") + body.sql, body.kinds)

    def with_query(self, outer):
        self.budget -= 1
        query = self.query()
        cte = Relation(self.dice.name("w"), query.columns())
        modifier = self.dice.choice(["", "", "MATERIALIZED ", "NOT MATERIALIZED "])
        return self.under_with(outer, cte, f"{cte.name} AS {modifier}({query.sql})")

    def recursive(self, outer):
        self.budget -= 2
        return self.under_with(outer, *recursive_query(self.dice, self.tables))

    def subquery(self, kind, scope):
        """An expression of that kind around a subquery, or None."""
        if kind not in ("bool", "int", "array") or not self.spend():
            return None
        dice = self.dice
        outer = [column for column in scope if column.plain] if dice.chance(0.7) else []
        if dice.chance(0.25):
            text, inner = self.derived(self.query(outer))
            source = f"FROM {text}"
        else:
            source, inner = self.source(outer)
        x, x2 = (self.expressions.leaf("int", scope) for _ in range(2))
        y, y2 = (f"(0 + {self.expressions.leaf('int', inner)})" for _ in range(2))
        y = dice.choice([column.sql for column in of_kind(inner, "int")] or [y])
        negation, operator = dice.choice(["", "NOT "]), dice.choice(["=", "<>", "<", ">="])
        forms = {
            "bool": [
                *[f"{negation}EXISTS (SELECT {source})"] * 3,
                *[f"{x} {negation}IN (SELECT {y} {source})"] * 2,
                f"({x}, {x2}) {negation}IN (SELECT {y}, {y2} {source})",
                f"{x} {operator} {dice.choice(['ANY', 'ALL'])} (SELECT {y} {source})",
                f"{x} {operator} (SELECT avg({y}) {source})",
            ],
            "int": [
                f"SELECT count(*) {source}",
                f"SELECT max({y}) {source}",
                f"SELECT {y} {source} ORDER BY 1 LIMIT 1",
            ],
            "array": [f"ARRAY(SELECT {y} {source} ORDER BY 1)::int[]"],
        }
        return f"({dice.choice(forms[kind])})"
