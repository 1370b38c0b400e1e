"""Plays scenarios with a part of each view frozen: that stays, and the rest follows the query."""

from dataclasses import replace

from psycopg import errors

from .runner import INTEGER_TYPES, Runner

CONDITIONS = ["<= 1", "IN (0, 3)", "/ 2 = 1", "IS NULL"]


class FrozenRunner(Runner):
    def reset(self):
        super().reset()
        self.conditions = {}

    def with_frozen_rows(self, view, query):
        if view not in self.conditions:
            return query
        return f"""SELECT * FROM ({query}) q WHERE ({self.conditions[view]}) IS NOT TRUE
                   UNION ALL TABLE frozen_{view}"""

    def run(self, step):
        super().run(replace(step, query=self.with_frozen_rows(step.view, step.query)))
        if step.sql.startswith("CREATE MATERIALIZED VIEW"):
            self.freeze(step.view, step.query)

    def freeze(self, view, query):
        """By the first integer column that is not an aggregate's."""
        test = CONDITIONS[len(query) % len(CONDITIONS)]
        for column in self.db.execute(f"SELECT * FROM {view} LIMIT 0").description:
            if column.type_code not in INTEGER_TYPES:
                continue
            condition = f'"{column.name}" {test}'
            try:
                self.db.execute(
                    f"ALTER MATERIALIZED VIEW {view} SET (frozen_where = '{condition}')"
                )
            except errors.InvalidColumnReference:
                continue
            self.db.execute(f"CREATE TABLE frozen_{view} AS SELECT * FROM {view} WHERE {condition}")
            self.conditions[view] = condition
            self.definitions[view] = self.with_frozen_rows(view, query)
            self.counts["frozen views"] += 1
            return
