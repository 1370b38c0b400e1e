"""Several window functions in one order, over frames of every kind."""

from .expressions import AGGREGATES, Column, of_kind

STARTS = ["UNBOUNDED PRECEDING", "{} PRECEDING", "CURRENT ROW", "{} FOLLOWING"]
ENDS = ["{} PRECEDING", "CURRENT ROW", "{} FOLLOWING", "UNBOUNDED FOLLOWING"]
OFFSETS = {
    "int": ["0", "1", "2"],
    "date": ["'1 day'", "'1 month'"],
    "time": ["'1 day'", "'5 hours'"],
}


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
        columns.append(expressions.call(AGGREGATES, scope, f" OVER ({window} {rows})"))
    if dice.chance(0.3):
        kind, call = dice.choice([("int", "rank"), ("int", "dense_rank"), ("float", "cume_dist")])
        columns.append(Column(f"{call}() OVER ({window})", kind, plain=False))
    return columns


def over_rows(expressions, scope, argument, order):
    """Functions of a row's place in a total order that includes `argument`."""
    dice = expressions.dice
    window = f"{expressions.partition(scope)}ORDER BY {order}"
    value, kind = argument.sql, argument.kind
    calls = [
        ("int", "row_number()"),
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
