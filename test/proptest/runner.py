"""Plays a scenario on a server, and shrinks one that fails."""

import re
import time
from collections import Counter
from dataclasses import dataclass, replace

import psycopg
from psycopg.pq import TransactionStatus

from cluster import value, wait_until
from exact import last_action

from .draft import render
from .scenario import Scenario

PREAMBLE = "SET protonbase.refresh_strategy = incremental"
MAX_ROWS = 2000

# For a fresh read, on the view's integer columns.
CONDITIONS = ["= 1", "> 1", "IN (0, 2)", "IS NULL", "<= 2", "= 3"]
INTEGER_TYPES = {20, 21, 23}


@dataclass
class Failure(Exception):
    # The same for a failure and for its shrunken form.
    symptom: str
    detail: str = ""


class Unfair(Exception):
    """The query has no answer to compare with: it fails by itself, or is too large."""


def symptom_of(error):
    """The first line of an error, without the numbers that generated names carry."""
    return re.sub(r"\d+", "N", str(error).partition("\n")[0])


def rendered(scenario, simplified):
    """The steps that remain with those marks simplified, and the marks that remain in each."""
    for step in scenario.steps:
        sql, marks = render(step.sql, simplified)
        if sql:
            yield replace(step, sql=sql, query=render(step.query, simplified)[0]), marks


def script(steps):
    """SQL that repeats the steps, and shows how the last one's view differs from its query."""
    lines = [PREAMBLE, *(step.sql for step in steps)]
    if steps[-1].view and not steps[-1].fresh:
        view, query = f"SELECT r::text FROM {steps[-1].view} r", "SELECT r::text FROM q r"
        lines.append(
            f"WITH q AS ({steps[-1].query})\n"
            f"SELECT 'missing', * FROM ({query} EXCEPT ALL {view}) d UNION ALL\n"
            f"SELECT 'extra', * FROM ({view} EXCEPT ALL {query}) d"
        )
    return "".join(f"{line};\n" for line in lines)


class Runner:
    def __init__(self, cluster, features, shrink_seconds=60):
        self.cluster = cluster
        self.features = features
        self.shrink_seconds = shrink_seconds
        self.counts = Counter()
        self.reported = set()
        self.db = cluster.create_database("proptest")
        self.db.add_notice_handler(self.count_screening)

    def count_screening(self, notice):
        if notice.message_primary.startswith("a screen dropped"):
            self.counts["screened deltas"] += 1

    def try_seed(self, seed):
        """None if the seed passes, otherwise its Failure, with a script as the detail."""
        scenario = Scenario(seed, self.features)
        failure, steps = self.play(scenario, set())
        if not failure:
            return None
        if failure.symptom in self.reported:
            return Failure(failure.symptom, f"-- seed {seed}, an error already shown\n")
        if failure.symptom != "wrong rows" and not self.db.broken:
            self.reported.add(failure.symptom)
        counts = self.counts.copy()
        failure, steps = self.shrink(scenario, failure, steps)
        self.counts = counts
        comment = "".join(f"-- {line[:200]}\n" for line in failure.detail.splitlines())
        return Failure(failure.symptom, f"-- seed {seed}\n{comment}{script(steps)}")

    def shrink(self, scenario, failure, steps):
        """Simplifies one mark after another, for as long as the symptom stays."""
        deadline = time.monotonic() + self.shrink_seconds
        simplified, tried = set(), set()
        progress = False
        while time.monotonic() < deadline:
            remaining = [marks for _, marks in rendered(scenario, simplified)][: len(steps)]
            # Whole statements first, then their parts, last statement first.
            order = [marks[0] for marks in reversed(remaining) if marks]
            order += [mark for marks in reversed(remaining) for mark in marks]
            mark = next((mark for mark in order if mark not in tried), None)
            if mark is None and not progress:
                break
            if mark is None:
                tried, progress = set(), False
                continue
            tried.add(mark)
            smaller, smaller_steps = self.play(scenario, simplified | {mark})
            if smaller and smaller.symptom == failure.symptom:
                simplified.add(mark)
                failure, steps, progress = smaller, smaller_steps, True
        return failure, steps

    def play(self, scenario, simplified):
        """The first failure, if any, and the steps up to it."""
        self.reset()
        steps, failure = [], None
        try:
            for step, _ in rendered(scenario, simplified):
                steps.append(step)
                self.run(step)
        except Unfair:
            self.counts["scenarios cut short"] += 1
        except Failure as caught:
            failure = caught
        except psycopg.Error as error:
            # A user's aggregate may depend on the order of its input, so this refusal is right.
            if "ORDER BY of a subquery" in str(error) and "user_functions" in self.features:
                self.counts["scenarios cut short"] += 1
            else:
                failure = Failure(symptom_of(error), str(error))
        return failure, steps

    def reconnect(self):
        try:
            self.db = self.cluster.connect("proptest")
        except psycopg.OperationalError:
            return False
        self.db.add_notice_handler(self.count_screening)
        return True

    def reset(self):
        if self.db.broken:
            # Outlast the moment in which the server has yet to notice the crash.
            time.sleep(0.2)
            wait_until(self.reconnect)
        self.db.rollback()
        self.definitions, self.fresh_reads = {}, 0
        if value(self.db, "SELECT count(*) FROM pg_prepared_xacts WHERE gid = 'late'"):
            self.db.execute("ROLLBACK PREPARED 'late'")
        self.db.execute("RESET ALL; DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        self.db.execute(f"SET jit = off; SET statement_timeout = '30s'; {PREAMBLE}")

    def rows(self, query):
        sql = f"SELECT r::text FROM ({query}) r LIMIT {MAX_ROWS + 1}"
        return Counter(text for (text,) in self.db.execute(sql))

    def expected_rows(self, query):
        try:
            rows = self.rows(query)
        except (psycopg.DataError, psycopg.NotSupportedError, psycopg.errors.QueryCanceled) as e:
            raise Unfair from e
        except psycopg.ProgrammingError as error:
            raise Failure(f"invalid query: {symptom_of(error)}", str(error)) from error
        if rows.total() > MAX_ROWS:
            raise Unfair
        return rows

    def execute(self, sql):
        self.db.execute(sql)

    def run(self, step):
        if created := re.match(r"CREATE (?:MATERIALIZED )?VIEW (\w+) .*?AS (.*)", step.sql, re.S):
            self.definitions[created[1]] = step.query or created[2]
        check = self.check_fresh if step.fresh else self.check
        if not step.view:
            self.execute(step.sql)
        elif "clock" in self.features and self.db.info.transaction_status == TransactionStatus.IDLE:
            # One transaction, so that the query and the view have one now().
            with self.db.transaction():
                check(step)
        else:
            check(step)

    def compare(self, query, expected):
        actual = self.rows(query)
        if actual != expected:
            missing, extra = list((expected - actual).items()), list((actual - expected).items())
            raise Failure("wrong rows", f"{query}\nmissing: {missing}\nextra: {extra}")

    def check_fresh(self, step):
        """Whole and under a condition, against the query with all views replaced by theirs."""
        views = ", ".join(
            f"{name} AS MATERIALIZED ({query})" for name, query in self.definitions.items()
        )
        query = f"WITH {views} SELECT * FROM {step.view}"
        self.compare(step.sql, self.expected_rows(query))

        columns = self.db.execute(f"SELECT * FROM {step.view} LIMIT 0").description
        if integers := [column.name for column in columns if column.type_code in INTEGER_TYPES]:
            turn = self.fresh_reads = self.fresh_reads + 1
            where = f' WHERE "{integers[turn % len(integers)]}" {CONDITIONS[turn // 2 % len(CONDITIONS)]}'
            self.compare(step.sql + where, self.expected_rows(query + where))

        plan = value(self.db, f"EXPLAIN (ANALYZE, FORMAT JSON) {step.sql}")[0]["Plan"]
        if reason := plan.get("Ran Its Query"):
            self.counts[f"fresh queries, as {symptom_of(reason)}"] += 1
        elif plan["Pending Changes"]:
            self.counts["fresh deltas"] += 1

    def check(self, step):
        expected = self.expected_rows(step.query)
        self.execute(step.sql)
        self.compare(f"TABLE {step.view}", expected)
        if step.incremental:
            self.check_action(step.view)
        self.counts["views"] += step.sql.startswith("CREATE")

    def regrouped_into_error(self, view):
        """Looking groups up by a quotient may divide in a row that a join would drop."""
        query = """SELECT reason = 'the delta raised SQLSTATE 22012' AND EXISTS (
                       SELECT FROM protonbase.explain(view_name) line WHERE line ~ '; keeps ')
                   FROM protonbase.refresh_history
                   WHERE view_name = %s::regclass ORDER BY refresh_id DESC LIMIT 1"""
        return self.db.execute(query, [view]).fetchone()[0]

    def check_action(self, view):
        action = last_action(self.db, view)
        if action == "full" and self.regrouped_into_error(view):
            action = "abandoned"
        if action == "full":
            raise Failure("not incremental")
        self.counts[f"{action} refreshes"] += 1
