"""Recursive queries that follow the edges (a, b) of a table, and end on any graph."""

from .schema import Relation

SEARCHES = ["", "SEARCH DEPTH FIRST BY c1 SET place", "SEARCH BREADTH FIRST BY c0, c1 SET place"]


def step_source(dice, name, tables):
    """FROM and WHERE of a step, which joins the rows found so far, p, to edges, e."""
    edges, other = (dice.choice(tables).name for _ in range(2))
    found = dice.choice([name, name, f"(SELECT * FROM {name} WHERE c0 IS DISTINCT FROM 3)"])
    both_ways = f"(SELECT id, a, b FROM {edges} UNION ALL SELECT id, b, a FROM {other})"
    lowest = f"(SELECT max(id) AS id, a, min(b) AS b FROM {edges} GROUP BY a)"
    join = dice.pick(
        (6, None, f"{found} p JOIN {edges} e ON e.a = p.c1"),
        (2, None, f"{edges} e JOIN {found} p ON e.a = p.c1 OR e.id = p.c1"),
        (2, "outer_joins", f"{found} p LEFT JOIN {edges} e ON e.a = p.c1"),
        (1, "outer_joins", f"{lowest} e RIGHT JOIN {found} p ON e.a = p.c1"),
        (1, "union_all", f"{found} p JOIN {both_ways} e ON e.a = p.c1"),
        (1, "lateral", f"{found} p, LATERAL (SELECT min(b) b FROM {edges} WHERE a = p.c1) e"),
    )
    condition = dice.pick(
        (6, None, "true"),
        (1, "subqueries", f"NOT EXISTS (SELECT FROM {other} n WHERE n.id = e.b)"),
        (1, "subqueries", f"p.c1 IN (SELECT a FROM {other})"),
        (1, "subqueries", f"e.b <= (SELECT avg(b) FROM {other})"),
        (1, "subqueries", f"(SELECT count(*) FROM {other} n WHERE n.a = e.b) < 3"),
    )
    return f"FROM {join} WHERE {dice.optional(condition, 'true')}"


def recursive_query(dice, tables):
    """A relation, and its definition as it follows WITH."""
    cte = Relation(dice.name("r"), {"c0": "int", "c1": "int", "c2": "int"})
    start = f"SELECT a, b, 0 FROM {dice.choice(tables).name} WHERE id < 5"
    source = step_source(dice, cte.name, tables)
    distinct = dice.optional("DISTINCT ") if dice.chance(0.2, "distinct") else ""
    union, clauses = "UNION", ""
    if dice.chance(0.4):
        step = f"SELECT {distinct}p.c0, e.b, 0 {source}"
    else:
        union = dice.choice(["UNION", "UNION ALL"])
        step = f"SELECT {distinct}p.c0, e.b, p.c2 + 1 {source} AND p.c2 < 2"

        # The server takes these clauses only if the step itself names the query.
        if f"FROM {cte.name} WHERE" not in source and not distinct and dice.chance(0.4):
            clauses = f"{dice.choice(SEARCHES)} CYCLE c1 SET looped USING path"
    return cte, f"RECURSIVE {cte.name}(c0, c1, c2) AS ({start} {union} {step}) {clauses}"
