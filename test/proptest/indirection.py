"""Tables reached through SQL functions and barriers, and the clock outside a filter."""

from .schema import Relation

# Each kind of result that the clock can give, over a time.  Most move within milliseconds.
CLOCKED = {
    "int": [
        "(floor(extract(epoch FROM now() - <time>) * 50)::numeric % 5)::int",
        "(current_date - (<time>)::date) % 5",
    ],
    "time": ["coalesce(<time>, now())", "least(<time>, date_bin('20 ms', now(), '2000-01-01'))"],
    "text": ["age(<time>)::text", "CASE WHEN <bool> THEN (now() - <time>)::text END"],
    "bool": [
        "(now() - <time> < '10 ms')",
        "(extract(epoch FROM <time> - now()) >= 0.02)",
        "(date_bin('20 ms', <time>, '2000-01-01') = date_bin('20 ms', now(), '2000-01-01'))",
    ],
}

# The bodies of functions of one integer, over a table {t}.  Each has one right answer.
BODIES = [
    "SELECT n % 3",
    "SELECT coalesce(n, 1) + n",
    "SELECT count(*) FROM {t} WHERE a = n",
    "SELECT b FROM {t} WHERE id = n ORDER BY 1",
    "SELECT max(a) FROM {t}",
    "SELECT CASE WHEN EXISTS (SELECT FROM {t} WHERE b = n) THEN n END",
]


def function_call(dice, tables):
    """A template for a call of one of the functions that create_functions() made."""
    return f"{dice.choice(tables).name}_value((<int>)::int)"


def create_functions(dice, table):
    """Statements for a function of one value, and for one that returns the table's rows."""

    def create(head, body):
        marks = f"{dice.choice(['', 'STABLE'])} {dice.choice(['', 'STRICT'])}"
        body = dice.choice([f"AS '{body}'", f"BEGIN ATOMIC {body}; END"])
        return f"CREATE FUNCTION {table.name}_{head} LANGUAGE sql {marks} {body}"

    rows = f"SELECT id, b FROM {table.name} WHERE a IS NOT DISTINCT FROM n"
    return [
        create("value(n int) RETURNS int", dice.choice(BODIES).format(t=table.name)),
        create("rows(n int) RETURNS TABLE (c0 int, c1 int)", rows),
    ]


def create_barrier(dice, table):
    """A security barrier view of some of a table's rows, and the statement for it."""
    view = Relation(dice.name("barrier"), table.columns, table.key)
    condition = dice.choice(["a <> 2", "b > 0 OR a = 1", f"a IN (SELECT b FROM {table.name})"])
    query = f"SELECT * FROM {table.name} WHERE {condition}"
    return view, f"CREATE VIEW {view.name} WITH (security_barrier) AS {query}"
