"""Scalar expressions, aggregates and window functions with one right answer each.

Equal numerics may differ in scale, and json has no equality, so wherever the server may
pick any of several equal values, the value is first made canonical.
"""

import re
from dataclasses import dataclass

from .indirection import CLOCKED, function_call
from .schema import literal

# In a template, <kind> stands for an expression of that kind.
SCALARS = {
    "int": [
        "(<int> + <int>)",
        "(<int> - <int>)",
        "(<int> % 2)",
        "coalesce(<int>, <int>)",
        "coalesce(<int>, 0)",
        "nullif(<int>, <int>)",
        "greatest(<int>, <int>)",
        "CASE WHEN <bool> THEN <int> ELSE <int> END",
        "(length(<text>) % 5)",
    ],
    "text": ["(<text> || <text>)", "upper(<text>)", "coalesce(<text>, '-')", "(<int>)::text"],
    "num": ["(<num> + <num>)", "(<num> * <int>)", "(<int> * 0.50)", "coalesce(<num>, 0.0)"],
    "float": ["(<int>)::float8", "coalesce(<float>, 0.5)"],
    "bool": [
        "(<int> = <int>)",
        "(<int> <> <int>)",
        "(<int> <= <int>)",
        "(<int> < 3)",
        "(<int> > 0)",
        "(<int> IN (0, 2, 3))",
        "(<int> IS NULL)",
        "(<int> IS NOT NULL)",
        "(<int> IS DISTINCT FROM <int>)",
        "(<text> >= <text>)",
        "(<num> <= <num>)",
        "(<bool> OR <bool>)",
        "(<bool> OR <bool>)",
        "(<bool> AND <bool>)",
        "(<bool> IS NOT TRUE)",
    ],
    "date": ["(<date> + (<int> % 40)::int)"],
    "time": ["coalesce(<time>, <time>)"],
    "array": ["ARRAY[<int>, <int>]::int[]", "(<array> || (<int>)::int)"],
    "json": ["coalesce(<json>, <json>)", "to_json(<int>)"],
}

STABLE = {
    "time": "date_trunc('day', <time>)",
    "date": "(<time>)::date",
    "text": "to_char(<time>, 'YYYY-MM-DD HH24')",
}

USER_FUNCTIONS = [
    """CREATE FUNCTION costly(n numeric) RETURNS int LANGUAGE plpgsql IMMUTABLE COST 1000
       AS 'BEGIN RETURN coalesce(n % 3, 4); END'""",
    "CREATE AGGREGATE total(numeric) (sfunc = numeric_add, stype = numeric, initcond = 0)",
]

# (kind of result, call).  "@" is where FILTER or OVER goes; <kind>, repeated, is one value.
AGGREGATES = [
    *[("int", "count(*)@")] * 3,
    ("int", "count(<int>)@"),
    ("int", "count(<json>)@"),
    *[("num", "sum(<int>)@")] * 2,
    ("int", "(sum(<int>)@ % 1000)::int"),
    ("num", "sum((<int>)::bigint)@"),
    *[("num", "sum(<num>)@")] * 2,
    ("num", "avg(<int>)@"),
    ("num", "avg(<num>)@"),
    ("num", "var_samp(<int>)@"),
    ("num", "stddev_pop(<num>)@"),
    ("float", "sum(<float>)@"),
    ("text", "(avg(<float>)@)::text"),
    ("float", "(sum((<float>)::float4)@)::float8"),
    ("int", "(regr_count(<int>, <float>)@)::int"),
    # The server's own rounding errors are far below what these casts keep.
    ("text", "(stddev_samp(<float>)@)::float4::text"),
    ("num", "round((corr(<float>, <int>)@)::numeric, 9)"),
    ("int", "min(<int>)@"),
    ("int", "max(<int>)@"),
    ("text", "max(<text>)@"),
    ("date", "min(<date>)@"),
    ("float", "max(<float>)@"),
    ("num", "trim_scale(min(<num>)@)"),
    ("bool", "bool_and(<bool>)@"),
    ("bool", "bool_or(<bool>)@"),
    ("int", "bit_or(<int>)@"),
    ("int", "bit_and(<int>)@"),
]

# Those that cannot be window functions.
SORTING_AGGREGATES = [
    ("int", "count(DISTINCT <int>)@"),
    ("int", "count(DISTINCT <num>)@"),
    ("num", "sum(DISTINCT <int>)@"),
    ("float", "sum(DISTINCT <float>)@"),
    ("text", "string_agg(<text>, ',' ORDER BY <text>)@"),
    ("array", "(array_agg(<int> ORDER BY <int> DESC)@)::int[]"),
    ("json", "json_agg(<json> ORDER BY (<json>)::text)@"),
    ("int", "percentile_disc(0.5) WITHIN GROUP (ORDER BY <int>)@"),
    ("text", "percentile_disc(0.9) WITHIN GROUP (ORDER BY <text> DESC)@"),
    ("num", "trim_scale(percentile_disc(0.3) WITHIN GROUP (ORDER BY <num>)@)"),
    ("text", "(percentile_cont(ARRAY[0.25, 1]) WITHIN GROUP (ORDER BY <float>)@)::text"),
    ("int", "mode() WITHIN GROUP (ORDER BY <int>)@"),
    ("num", "trim_scale(mode() WITHIN GROUP (ORDER BY <num> DESC)@)"),
    ("text", "(array_agg(<text> ORDER BY <int> DESC, <text> NULLS FIRST)@)[1]"),
    ("array", "(array_agg(<int> ORDER BY <int>)@)[2:3]::int[]"),
    ("text", "(json_agg(<json> ORDER BY (<json>)::text)@ ->> 0)"),
    ("array", "(array_agg(DISTINCT <int>)@)::int[]"),
    ("text", "string_agg(DISTINCT <text>, ',')@"),
    ("int", "count(DISTINCT (<int>, <text>))@"),
    ("int", "(max(ARRAY[<int>, 1])@)[1]"),
    # A type with no hash function.
    ("int", "count(DISTINCT (<int>)::bit(4))@"),
]

PLACEHOLDER = re.compile(r"<([a-z]+)>")


@dataclass
class Column:
    """Something that an expression may use: a column, a group key or an aggregate."""

    sql: str
    kind: str
    # Part of its table's key.
    key: bool = False
    # A plain column, to which a subquery may refer.
    plain: bool = True


def canonical(column):
    """The column in a form whose equal values are identical."""
    if column.kind == "num":
        return Column(f"trim_scale({column.sql})", "num", plain=False)
    if column.kind == "json":
        return Column(f"({column.sql})::text", "text", plain=False)
    return column


def tie_breaker(column):
    """A sort key that tells apart any two values that look different."""
    return f"({column.sql})::text" if column.kind in ("num", "json") else column.sql


def of_kind(scope, kind):
    return [column for column in scope if column.kind == kind]


class Expressions:
    """Generates expressions over a scope, which is a list of Column."""

    def __init__(self, dice, subquery, tables):
        self.dice = dice
        self.tables = tables
        self.subquery = subquery

    def leaf(self, kind, scope):
        columns = of_kind(scope, kind)
        if columns and self.dice.chance(0.9):
            return self.dice.choice(columns).sql
        return literal(self.dice, kind)

    def scalar(self, kind, scope, depth=2):
        dice, leaf = self.dice, self.leaf(kind, scope)
        if depth == 0 or (of_kind(scope, kind) and dice.chance(0.3 if kind == "bool" else 0.7)):
            return leaf
        if dice.chance(0.25, "subqueries") and (subquery := self.subquery(kind, scope)):
            return dice.optional(subquery, leaf)
        stable = kind in STABLE and of_kind(scope, "time") and dice.chance(0.4, "stable")
        template = STABLE[kind] if stable else dice.choice(SCALARS[kind])
        if kind == "int" and dice.chance(0.2, "user_functions"):
            template = "costly(<int>)"
        if kind == "int" and dice.chance(0.2, "sql_functions"):
            template = function_call(dice, self.tables)
        if kind in CLOCKED and of_kind(scope, "time") and dice.chance(0.3, "clock"):
            template = dice.choice(CLOCKED[kind])
        text = PLACEHOLDER.sub(lambda match: self.scalar(match[1], scope, depth - 1), template)
        return dice.optional(text, leaf)

    def output(self, scope):
        """An item of a select list."""
        if self.dice.chance(0.7):
            return self.dice.choice(scope)
        kind = self.dice.choice([*(column.kind for column in scope), "int", "bool", "text"])
        return Column(self.scalar(kind, scope), kind, plain=False)

    def equality(self, left, right):
        """A condition that a hash or merge join can use, if the scopes allow one."""
        pairs = [(x, y) for x in left for y in right if x.kind == y.kind != "json"]
        if not pairs:
            return "true"
        x, y = self.dice.choice(pairs)
        return f"{x.sql} = {y.sql}"

    def call(self, calls, scope, suffix):
        """One of the calls, preferring those for which the scope has an argument."""
        kinds = {column.kind for column in scope} | {"bool"}
        usable = [call for call in calls if set(PLACEHOLDER.findall(call[1])) <= kinds]
        kind, template = self.dice.choice(usable)
        for argument in dict.fromkeys(PLACEHOLDER.findall(template)):
            template = template.replace(f"<{argument}>", self.scalar(argument, scope, 1))
        return Column(template.replace("@", suffix), kind, plain=False)

    def aggregate(self, scope):
        suffix = ""
        if self.dice.chance(0.15):
            suffix = self.dice.optional(f" FILTER (WHERE {self.scalar('bool', scope, 1)})")
        own = [("num", "total(<int>)@")] * ("user_functions" in self.dice.features)
        return self.call(AGGREGATES + SORTING_AGGREGATES + own, scope, suffix)

    def sort_key(self, scope):
        column = self.dice.choice(scope)
        key = tie_breaker(column) if column.kind == "json" else column.sql
        return key + self.dice.choice(["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"])

    def partition(self, scope):
        keys = self.dice.some([column.sql for column in scope if column.kind != "json"], 0, 2)
        return self.dice.optional(f"PARTITION BY {self.dice.listed(keys)} ") if keys else ""

    def peer_window(self, scope):
        """A window function that treats tied rows alike."""
        order = f"ORDER BY {self.sort_key(scope)}"
        if self.dice.chance(0.4):
            function = self.dice.choice(["rank", "dense_rank"])
            return Column(f"{function}() OVER ({self.partition(scope)}{order})", "int", plain=False)
        frame = self.dice.choice(["", order, f"{order} GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW"])
        # A moving frame keeps the scale of numerics that have left it.
        exact = [call for call in AGGREGATES if "GROUPS" not in frame or "<num>" not in call[1]]
        return self.call(exact, scope, f" OVER ({self.partition(scope)}{frame})")

    def row_window(self, scope, argument, order):
        """A window function of a row's place in a total order that includes `argument`."""
        over = f"OVER ({self.partition(scope)}ORDER BY {order}"
        kind, call = self.dice.choice(
            [
                ("int", f"row_number() {over})"),
                ("int", f"ntile(2) {over})"),
                ("int", f"count({argument.sql}) {over} ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)"),
                (argument.kind, f"lag({argument.sql}) {over})"),
                (argument.kind, f"first_value({argument.sql}) {over})"),
            ]
        )
        return Column(call, kind, plain=False)
