"""The shapes that delta/normalize rewrites: keyed subqueries, late filters and repeats.

Each function takes the Queries that is being generated, and returns a Query.
"""

from .expressions import Column, canonical, of_kind
from .schema import Relation

OPERATORS = ["<", "<=", ">", ">=", "=", "<>"]


def simple_filter(queries, scope):
    column = queries.expressions.leaf("int", scope)
    test = queries.dice.choice(["= 1", "< 3", ">= 2", "IN (0, 2, 3)", "IS NULL", "IS NOT NULL"])
    return f"{column} {test}"


def where(queries, terms):
    return "WHERE " + " AND ".join(queries.dice.optional(term, "true") for term in terms)


def outer_rows(queries):
    """FROM, its scope, and some conditions."""
    dice = queries.dice
    text, scope = queries.joined() if dice.chance(0.4) else queries.item()
    return f"FROM {text}", scope, [simple_filter(queries, scope) for _ in range(dice.randint(0, 1))]


def keyed_rows(queries, outer):
    """FROM and WHERE of a subquery that equalities correlate, and their scope."""
    dice = queries.dice
    text, scope = queries.joined() if dice.chance(0.2) else queries.item()
    outer = [column for column in outer if column.plain]
    terms = [queries.expressions.equality(*dice.sample([scope, outer], 2))]
    if dice.chance(0.2):
        terms.append(queries.expressions.equality(scope, outer))
    if dice.chance(0.3):
        terms.append(simple_filter(queries, dice.choice([scope, scope, outer])))
    return f"FROM {text} {where(queries, terms)}", scope


def keyed_number(queries, outer):
    dice = queries.dice
    rows, scope = keyed_rows(queries, outer)
    if not of_kind(scope, "int"):
        return f"(SELECT count(*) {rows})"
    x = dice.choice(of_kind(scope, "int")).sql
    forms = [
        f"count(*) {rows}",
        f"count({x}) - 1 {rows}",
        f"max({x}) {rows}",
        f"coalesce(sum({x}), 2) {rows}",
        f"avg({x}) * 1.5 {rows}",
        f"sum({x} * 2) - count(*) {rows} HAVING count(*) <> 2",
        f"count(*) FROM (SELECT {x} {rows}) counted",
        f"sum(x) FROM (SELECT DISTINCT {x} AS x {rows}) counted",
        f"DISTINCT {x} {rows} ORDER BY 1 LIMIT 1 OFFSET 1",
        f"{x} {rows} ORDER BY 1 DESC LIMIT 1",
        f"{x} {rows} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1",
    ]
    return f"(SELECT {dice.choice(forms)})"


def keyed_test(queries, outer):
    dice, leaf = queries.dice, queries.expressions.leaf
    negation = dice.choice(["", "NOT "])
    if dice.chance(0.5):
        left, right = leaf("int", outer), keyed_number(queries, outer)
        if dice.chance(0.2):
            left, right = f"{left} - {right}", "1"
        return f"({left} {dice.choice(OPERATORS)} {right})"
    rows, inner = keyed_rows(queries, outer)
    plain = [column for column in outer if column.plain]
    x, y, operator = leaf("int", plain), leaf("int", inner), dice.choice(OPERATORS)
    if dice.chance(0.4):
        return f"{negation}EXISTS (SELECT {rows}{f' AND {x} {operator} {y}' * dice.chance(0.5)})"
    if dice.chance(0.5):
        rows = rows.rpartition(" WHERE ")[0]
    if dice.chance(0.3):
        return f"({x} {operator} {dice.choice(['ANY', 'ALL'])} (SELECT {y} {rows}))"
    width = dice.randint(1, 3)
    left, right = (", ".join(leaf("int", s) for _ in range(width)) for s in (outer, inner))
    return f"(({left}) {negation}IN (SELECT {right} {rows}))"


def with_subqueries(queries):
    dice = queries.dice
    rows, scope, terms = outer_rows(queries)
    columns = queries.outputs(scope)
    for _ in range(dice.randint(1, 3)):
        if dice.chance(0.4):
            terms.append(keyed_test(queries, scope))
        elif dice.chance(0.4):
            columns.append(Column(keyed_test(queries, scope), "bool"))
        else:
            columns.append(Column(f"{keyed_number(queries, scope)}::numeric", "num"))
    return queries.project(columns, f"{rows} {where(queries, terms or ['true'])}")


def with_lateral(queries):
    dice = queries.dice
    rows, scope, terms = outer_rows(queries)
    inner_rows, inner = keyed_rows(queries, scope)
    if dice.chance(0.6):
        keys = dice.some(of_kind(inner, "int"), 0, 1) if dice.chance(0.4) else []
        columns = [*keys, Column("count(*)", "int"), queries.expressions.aggregate(inner)]
        query = queries.project(columns, inner_rows + " GROUP BY 1" * len(keys))
    else:
        columns, marks, order = queries.total_order(inner)
        limit = dice.choice(["1", "1", "2", "2 OFFSET 1"])
        query = queries.project(columns, f"{inner_rows} ORDER BY {order} LIMIT {limit}", "", marks)
    text, found = queries.derived(query, "LATERAL ")
    left, right = (queries.expressions.leaf("int", part) for part in (scope, found))
    comparison = f"{left} {dice.choice(OPERATORS)} {right}"
    terms += [comparison] * dice.chance(0.5)
    join = dice.choice([", {}", " LEFT JOIN {} ON true", f" JOIN {{}} ON {comparison}"])
    columns = queries.outputs(scope + found * dice.chance(0.7))
    rows += join.replace("{}", text)
    return queries.project(columns, f"{rows} {where(queries, terms or ['true'])}")


def with_repeats(queries):
    """One subquery, joined to itself and then filtered."""
    dice = queries.dice
    query = queries.query()
    relation = Relation(f"({query.sql})", query.columns())
    text, scope = queries.named(relation if dice.chance(0.6) else dice.choice(queries.tables))
    first = list(scope)
    for _ in range(dice.randint(1, 2)):
        other, columns = queries.named(relation)
        kind = dice.choice(["JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN"])
        text += f" {kind} {other} ON {queries.expressions.equality(scope, columns)}"
        scope = scope + columns
    terms = [simple_filter(queries, scope) for _ in range(dice.randint(1, 2))]
    columns = [canonical(column) for column in dice.some(dice.choice([first, scope]), 1, 3)]
    return queries.project(columns, f"FROM {text} {where(queries, terms)}")


def with_anti_join(queries):
    dice = queries.dice
    rows, scope, terms = outer_rows(queries)
    text, inner = queries.item()
    tested = dice.choice(inner[:2])
    condition = queries.expressions.equality(scope, [tested] if dice.chance(0.7) else inner)
    rest = f"{rows} LEFT JOIN {text} ON {condition}"
    columns = queries.outputs(scope + inner * dice.chance(0.2))
    return queries.project(columns, f"{rest} {where(queries, [*terms, f'{tested.sql} IS NULL'])}")


def rewritable_query(queries):
    queries.budget -= 1
    shapes = [with_subqueries] * 4 + [with_lateral] * 2 + [with_repeats] * 2 + [with_anti_join]
    return queries.dice.choice(shapes)(queries)
