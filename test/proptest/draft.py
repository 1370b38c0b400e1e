"""Random choices, and SQL text that carries its own simpler alternatives.

A draft is a string in which "«7‖full‖simpler»" stands for either text, and nests.  All
places with the same mark, here 7, are simplified together.
"""

import itertools
import random
import re

FEATURES = {
    "joins": "inner and cross joins",
    "outer_joins": "LEFT, RIGHT and FULL joins, and lookups by a unique key",
    "nesting": "subqueries in FROM, and CTEs",
    "union_all": "UNION ALL",
    "division": "expressions that fail on pairs of rows that never met",
    "aggregates": "aggregates, GROUP BY, HAVING and FILTER",
    "grouping_sets": "GROUPING SETS, ROLLUP and CUBE",
    "distinct": "DISTINCT and DISTINCT ON",
    "set_operations": "UNION, INTERSECT and EXCEPT",
    "subqueries": "EXISTS, IN, ANY, ALL and scalar subqueries",
    "lateral": "LATERAL",
    "functions": "VALUES and set-returning functions",
    "windows": "window functions",
    "limit": "ORDER BY, LIMIT, OFFSET and WITH TIES",
    "recursion": "recursive CTEs",
    "spellings": "subqueries by key, filters to push down, and repeated subqueries",
    "clock": "now() in filters and in any expression",
    "stable": "expressions that depend on settings",
    "user_functions": "user-defined functions and aggregates",
    "sql_functions": "SQL functions that are judged by their bodies, and read tables",
    "barriers": "security barrier views",
    "whole_rows": "references to a table's whole row",
    "bulk": "a table of a hundred rows more, and little work_mem",
    "maintenance": "VACUUM FULL, pruning, new columns and dropped keys between refreshes",
    "pipelines": "views over plain and incremental views",
    "partitions": "partitioned tables",
    "tableam": "tables USING protonbase",
    "truncate": "TRUNCATE",
    "transactions": "savepoints, rollbacks, and refreshes between writes",
    "prepared": "transactions that commit after a later one was applied",
}

TOKEN = re.compile(r"«(\d+)‖|‖|»")


class Dice(random.Random):
    """The source of one scenario's choices, names and marks."""

    def __init__(self, seed, features):
        super().__init__(seed)
        self.features = features
        self._numbers = itertools.count(1)
        self._marks = itertools.count(1)

    def chance(self, probability, feature=None):
        return self.random() < probability and (feature is None or feature in self.features)

    def pick(self, *options):
        """One of (weight, feature or None, value), among the features in use."""
        allowed = [option for option in options if option[1] in (None, *self.features)]
        return self.choices(allowed, [option[0] for option in allowed])[0][2]

    def some(self, items, low, high):
        return self.sample(items, min(len(items), self.randint(low, high)))

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def mark(self):
        return next(self._marks)

    def optional(self, full, simpler="", mark=None):
        """A draft of `full`, which the shrinker may replace with `simpler`."""
        return f"«{mark or self.mark()}‖{full}‖{simpler}»"

    def listed(self, items, marks=None):
        """A comma-separated draft of which only the first item must stay."""
        marks = marks or [None] * len(items)
        rest = zip(items[1:], marks[1:], strict=True)
        return items[0] + "".join(self.optional(f", {item}", mark=mark) for item, mark in rest)


def render(draft, simplified):
    """The SQL of a draft with the given marks simplified, and the marks still in it."""
    text, marks, showing, position = [], [], [True], 0
    for token in TOKEN.finditer(draft):
        if all(showing):
            text.append(draft[position : token.start()])
        position = token.end()
        if token[1]:
            showing.append(int(token[1]) not in simplified)
            if all(showing):
                marks.append(int(token[1]))
        elif token[0] == "‖":
            showing[-1] = not showing[-1]
        else:
            showing.pop()
    return "".join(text) + draft[position:], marks
