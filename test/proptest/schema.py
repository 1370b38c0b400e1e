"""Tables and their values, from domains small enough for rows to meet and to repeat."""

from dataclasses import dataclass, field

TYPES = {
    "int": "int",
    "text": "text",
    "num": "numeric",
    "float": "float8",
    "bool": "bool",
    "date": "date",
    "time": "timestamptz",
    "array": "int[]",
    "json": "json",
}

# The floats add up alike in any order, yet a sum that held 2^70 cannot be subtracted from.
VALUES = {
    "int": ["0", "1", "2", "3", "4"],
    "text": ["'x'", "'y'", "'X'", "'xy'", "''", "'é'"],
    "num": ["1", "1.0", "1.00", "2.5", "2.500", "-3.25", "0", "0.001", "'NaN'", "'Infinity'"],
    "float": ["0", "0.5", "1", "1", "-2.25", "3", "1180591620717411303424", "'NaN'", "'Infinity'"],
    "bool": ["true", "false"],
    "date": ["'2024-01-31'", "'2024-02-01'", "'2024-02-29'", "'2025-01-01'"],
    "time": ["'2024-01-31 23:30+00'", "'2024-02-01 00:30+00'", "'2124-01-01 12:00+00'"],
    "array": ["'{}'", "'{1}'", "'{1,2}'", "'{2,2,NULL}'", "'[0:1]={1,2}'"],
    "json": ["'{\"k\": 1}'", "'{\"k\":1}'", '\'{"k": 2, "k": 3}\'', "'[]'", "'null'"],
}

# Too long for a page or an index entry, even when compressed.
TOASTED = "(SELECT string_agg(md5(g::text), '') FROM generate_series({}, 300) g)"


@dataclass
class Relation:
    """Anything that a query can name in FROM."""

    name: str
    columns: dict[str, str]
    key: list[str] = field(default_factory=list)


@dataclass
class Table(Relation):
    not_null: list[str] = field(default_factory=list)
    # The mark under which the shrinker drops each column.
    marks: list[int] = field(default_factory=list)
    partitioned: bool = False


def literal(dice, kind):
    text = dice.choice(VALUES[kind])
    return text if kind in ("int", "bool") else f"({text})::{TYPES[kind]}"


def column_value(dice, table, column):
    kind = table.columns[column]
    if column not in table.not_null and dice.chance(0.15):
        return f"NULL::{TYPES[kind]}"
    if column == "id":
        return str(dice.randrange(9))
    if kind == "text" and dice.chance(0.04):
        return TOASTED.format(dice.randint(1, 2))
    if kind == "time" and dice.chance(0.7, "clock"):
        return f"now() + interval '{dice.randint(-30, 90)} ms'"
    return literal(dice, kind)


def row(dice, table):
    values = [column_value(dice, table, column) for column in table.columns]
    return f"({dice.listed(values, table.marks)})"


def many_rows(dice, table):
    """An INSERT of more rows than an operator keeps at hand, with keys of their own."""
    values = ["g", f"g % {dice.choice([7, 43])}", "g * 7 % 61"]
    for column in list(table.columns)[3:]:
        cases = " ".join(f"WHEN {i} THEN {column_value(dice, table, column)}" for i in range(5))
        values.append(f"CASE g % 5 {cases} END")
    series = f"generate_series(10, {dice.optional(110, 50)}) g"
    return f"INSERT INTO {table.name} SELECT {dice.listed(values, table.marks)} FROM {series}"


def new_table(dice):
    """A table, and the statements that create it."""
    table = Table(dice.name("t"), {"id": "int", "a": "int", "b": "int"})
    for kind in dice.some([*TYPES, "text", "num"][1:], 1, 3):
        table.columns[f"{kind}_"] = kind
    table.marks = [dice.mark() for _ in table.columns]
    table.partitioned = dice.chance(0.12, "partitions")
    constraint, table.key = dice.choices(
        [("PRIMARY KEY", ["id"]), ("PRIMARY KEY", ["id", "a"]), ("UNIQUE", ["id"]), ("", [])],
        [10, 2, 2, 6],
    )[0]
    table.not_null = table.key if constraint == "PRIMARY KEY" else []

    columns = [f"{name} {TYPES[kind]}" for name, kind in table.columns.items()]
    definition = dice.listed(columns, table.marks)
    if constraint:
        definition += dice.optional(f", {constraint} ({', '.join(table.key)})")
    statements = storage(dice, table, definition)
    for column in dice.some(["a", "b"], 0, 2):
        statements.append(dice.optional(f"CREATE INDEX ON {table.name} ({column})"))
    return table, statements


def storage(dice, table, definition):
    """Creates the table: plain, with a dropped column, or in partitions."""
    name, mark = table.name, dice.mark()
    using = dice.optional(" USING protonbase") if dice.chance(0.25, "tableam") else ""
    if table.partitioned:
        bounds = ["FOR VALUES FROM (0) TO (3)", "FOR VALUES FROM (3) TO (6)", "DEFAULT"]
        by_range = dice.optional(" PARTITION BY RANGE (id)", mark=mark)
        return [f"CREATE TABLE {name} ({definition}){by_range}"] + [
            dice.optional(f"CREATE TABLE {name}_{i} PARTITION OF {name} {bound}{using}", mark=mark)
            for i, bound in enumerate(bounds)
        ]
    if dice.chance(0.15):
        return [
            f"CREATE TABLE {name} ({dice.optional('gone int, ', mark=mark)}{definition}){using}",
            dice.optional(f"ALTER TABLE {name} DROP gone", mark=mark),
        ]
    return [f"CREATE TABLE {name} ({definition}){using}"]
