"""Conditions and keys that a refresh must split, or turn into ranges, to find rows by them.

Each function takes the Queries that is being generated.
"""

from .expressions import Column, of_kind

# Over two integers of each side: a and b, x and y.
CONDITIONS = [
    "({a} = {x} OR {b} = {x})",
    "({a} = {x} OR ({b} = {y} AND {a} > 1) OR {x} IS NULL)",
    "{x} IN ({a}, {b})",
    "{x} = ANY (ARRAY[{a}, {b}])",
    "coalesce({a}, {b}) = {x}",
    "coalesce({a}, 2) = coalesce({x}, {y})",
    "coalesce({a}, {b}) + 1 = {x}",
    "least({a}, {b}) <= {x}",
    "nullif({a}, 1) IS NOT DISTINCT FROM {x}",
    "CASE WHEN {a} < 2 THEN {a} WHEN {b} = 3 THEN {b} END = {x}",
    "{a} - {x} = 1",
    "{a} / 2 = {x} + 1",
    "abs({a} - {x}) <= 1",
    "{b} = {y} AND {a} BETWEEN {x} - 1 AND {x} + 1",
    "{b} = {y} AND {a} + {x} > 3",
    "int8range({x}, {x} + 2) @> ({a})::bigint",
]
KEYS = [
    "coalesce({a}, {b})",
    "coalesce({a}, 0)",
    "greatest({a}, {b})",
    "nullif({a}, {b})",
    "(CASE WHEN {a} > 1 THEN {b} ELSE 1 END)",
    "({a} / 2)",
]


def integers(queries, scope, names):
    return {name: queries.expressions.leaf("int", scope) for name in names}


def lookup_condition(queries, left, right):
    dice = queries.dice
    one, other = dice.sample([left, right], 2)
    forms = CONDITIONS + [f"{{x}} = ANY ({array.sql})" for array in of_kind(one, "array")]
    return dice.choice(forms).format(
        **integers(queries, one, "ab"), **integers(queries, other, "xy")
    )


def lookup_key(queries, scope):
    """Its first operand is a column, so that GROUP BY takes no constant."""
    first = queries.dice.choice(of_kind(scope, "int")).sql
    key = queries.dice.choice(KEYS).format(a=first, **integers(queries, scope, "b"))
    return Column(key, "int", plain=False)
