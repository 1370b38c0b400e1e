"""Several window functions in one order, over frames of every kind."""

from .expressions import AGGREGATES, Column, canonical, of_kind

STARTS = ["UNBOUNDED PRECEDING", "{} PRECEDING", "CURRENT ROW", "{} FOLLOWING"]
ENDS = ["{} PRECEDING", "CURRENT ROW", "{} FOLLOWING", "UNBOUNDED FOLLOWING"]
OFFSETS = {
    "int": ["0", "1", "2"],
    "date": ["'1 day'", "'1 month'"],
    "time": ["'1 day'", "'5 hours'"],
}


RANKINGS = [
    ("int", "rank"),
    ("int", "dense_rank"),
    ("float", "cume_dist"),
    ("float", "percent_rank"),
]
BOUNDS = ["{} <= 2", "{} = 1", "3 > {}", "{} IN (1, 3)"]


def frame(dice, unit, offsets):
    start = dice.choice([0, 0, 1, 1, 2, 3])
    bounds = STARTS[start], dice.choice(ENDS[max(start - 1, 0) :])
    first, last = (bound.format(dice.choice(offsets)) for bound in bounds)
    exclusion = dice.choice(["CURRENT ROW", "GROUP", "TIES"])
    return f"{unit} BETWEEN {first} AND {last}" + f" EXCLUDE {exclusion}" * dice.chance(0.15)


def over_peers(expressions, scope):
    """Functions that treat tied rows alike, whatever those show."""
    dice = expressions.dice
    keys = [column for kind in OFFSETS for column in of_kind(scope, kind)]
    key = dice.choice(keys or [Column("(1 + 0)", "int")])
    direction = dice.choice(["", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    window = f"{expressions.partition(scope)}ORDER BY {key.sql}{direction}"
    columns = []
    for _ in range(dice.randint(1, 3)):
        rows = dice.choice(
            [frame(dice, "GROUPS", OFFSETS["int"]), frame(dice, "RANGE", OFFSETS[key.kind])]
        )
        rows = "" if dice.chance(0.25) else rows
        columns.append(expressions.call(AGGREGATES, scope, f" OVER ({window} {rows})"))
    if dice.chance(0.3):
        kind, call = dice.choice(RANKINGS)
        columns.append(Column(f"{call}() OVER ({window})", kind, plain=False))
    return columns


def over_rows(expressions, scope, argument, order):
    """Functions of a row's place in a total order that includes `argument`."""
    dice = expressions.dice
    window = f"{expressions.partition(scope)}ORDER BY {order}"
    value, kind = argument.sql, argument.kind
    calls = [
        ("int", "row_number()"),
        ("int", f"ntile({dice.randint(1, 4)})"),
        ("int", f"count({value})"),
        (kind, f"lag({value}, {dice.randint(-1, 2)})"),
        (kind, f"lead({value}, 2, {value})"),
        (kind, f"first_value({value})"),
        (kind, f"last_value({value})"),
        (kind, f"nth_value({value}, 2)"),
        ("text", f"nth_value(({value})::text, 3)"),
        ("text", f"string_agg(({value})::text, ',')"),
    ]
    if kind in ("int", "num"):
        calls += [("num", f"sum({value})"), ("num", f"avg({value})")]
    return [
        Column(f"{call} OVER ({window} {frame(dice, 'ROWS', OFFSETS['int'])})", result, plain=False)
        for result, call in dice.some(calls, 1, 3)
    ]


def at_the_ends(queries, outer):
    """A query that shows only the leading rows, or the ends, of each group or partition."""
    dice = queries.dice
    source, scope = queries.source(outer)
    key, shown = (canonical(dice.choice(scope)) for _ in range(2))
    order = f"ORDER BY {queries.expressions.sort_key(scope)}, {shown.sql}"
    window = f"PARTITION BY {key.sql} {order}"
    total = Column(f"count({shown.sql}) OVER (PARTITION BY {key.sql})", "int")
    form = dice.choice(["ranks", "ranks", "distinct", "array"])
    if form == "distinct":
        whole = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
        first = Column(f"first_value({shown.sql}) OVER ({window})", shown.kind)
        last = Column(f"last_value({shown.sql}) OVER ({window} {whole})", shown.kind)
        return queries.project([key, *dice.some([first, last, total], 1, 3)], source, "DISTINCT ")
    if form == "array":
        array = Column(f"array_agg(({shown.sql})::text {order})", "array")
        text, (key, array) = queries.derived(queries.project([key, array], f"{source} GROUP BY 1"))
        element = Column(f"{array.sql}[{dice.randint(1, 2)}]", "text")
        return queries.project([key, element], f"FROM {text}")
    next_value = Column(f"lead({shown.sql}) OVER ({window})", shown.kind)
    rank = Column(f"row_number() OVER ({window})", "int")
    columns = [key, shown, *dice.some([next_value, total], 0, 2 * dice.chance(0.5)), rank]
    text, scope = queries.derived(queries.project(columns, source))
    return queries.project(scope, f"FROM {text} WHERE {dice.choice(BOUNDS).format(scope[-1].sql)}")
