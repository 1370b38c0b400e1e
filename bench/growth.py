"""Costs at a size and at ten times that size, which must grow no faster than the size.

Time is the processor time of the server's process, so other work on the machine hardly counts.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from cluster import Connection, value
from exact import check_exact, last_action
from measure import Run, Samples, figure
from memory import private_memory

# Ten would be linear.  The rest allows for noise, deeper indexes and the processor's caches.
AT_MOST = 15

VIEW = "CREATE MATERIALIZED VIEW {} WITH (refresh_mode = incremental) AS {}"
TABLE = "CREATE TABLE {0} (id int PRIMARY KEY, n int); INSERT INTO {0} SELECT i, i FROM {1} i"
ROWS = "generate_series(1, 50)"
TABLES = "SELECT count(t) FROM protonbase.tables t"
VIEWS = "SELECT count(v) FROM protonbase.views v"
STREAM = "SELECT protonbase.create_stream('{0}', '{0}')"
STREAMS = "SELECT count(s) FROM protonbase.streams s"
PRUNE = "SELECT protonbase.prune()"
WORKER_SECONDS = 2


def processor_time(pid: int) -> float:
    """Milliseconds for which the process has run."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


class Costs:
    """The time and peak memory of each step, at one size."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.db = run.cluster.create_database("bench")
        self.time: dict[str, Samples] = defaultdict(list)
        self.memory: dict[str, Samples] = defaultdict(list)

    def measure(self, step: str, statements: list[str]) -> None:
        """Runs the statements in a new session."""
        with self.run.cluster.connect("bench") as db, ThreadPoolExecutor() as pool:
            db.execute("SET jit = off; SET protonbase.refresh_strategy = incremental")
            start, peak = processor_time(db.info.backend_pid), 0.0
            running = pool.submit(lambda: [db.execute(statement) for statement in statements])
            while not running.done():
                peak = max(peak, private_memory(db))
                time.sleep(0.005)
            running.result()
            self.time[step].append(processor_time(db.info.backend_pid) - start)
            self.memory[step].append(max(peak, private_memory(db)))

    def check(self, views: dict[str, str]) -> None:
        for view, query in views.items():
            assert last_action(self.db, view) == "incremental"
            check_exact(self.db, view, query)


@contextmanager
def pruning_every(db: Connection, seconds: int) -> Iterator[None]:
    before = value(db, "SHOW protonbase.prune_interval")

    def set_interval(interval: object) -> None:
        db.execute(f"ALTER SYSTEM SET protonbase.prune_interval = '{interval}'")
        db.execute("SELECT pg_reload_conf()")

    set_interval(seconds)
    yield
    set_interval(before)


def measure_worker(costs: Costs, views: list[str]) -> None:
    """One pass over idle views, which fall due evenly, and over their logs."""
    db = costs.db
    workers = """SELECT pid FROM pg_stat_activity
                 WHERE datname = current_database() AND backend_type LIKE 'protonbase%'"""

    def watch(seconds: float) -> dict[int, float]:
        times, end = {}, time.monotonic() + seconds
        while time.monotonic() < end:
            for (pid,) in db.execute(workers):
                with suppress(FileNotFoundError, ProcessLookupError):
                    times[pid] = processor_time(pid)
            time.sleep(0.05)
        return times

    with pruning_every(db, WORKER_SECONDS):
        for view in views:
            db.execute(f"ALTER TABLE {view} SET (refresh_interval = '{WORKER_SECONDS} s')")
            time.sleep(WORKER_SECONDS / len(views))
        before = watch(2 * WORKER_SECONDS)
        for _ in range(costs.run.repeats):
            after = watch(WORKER_SECONDS)
            spent = sum(after[pid] - before.get(pid, 0) for pid in after)
            costs.time["a pass of the worker"].append(spent)
            before = after
        for view in views:
            db.execute(f"ALTER TABLE {view} RESET (refresh_interval)")


def tables(costs: Costs, count: int) -> None:
    """Tables with a view and a stream each."""
    names = [f"t{i}" for i in range(count)]
    views = {f"{name}_view": f"SELECT id, n + 1 AS n FROM {name}" for name in names}
    for name in names:
        costs.db.execute(TABLE.format(name, ROWS))
    costs.measure("creating the views", [VIEW.format(*view) for view in views.items()])
    costs.measure("creating the streams", [STREAM.format(name) for name in names])
    refreshes = {
        "refreshing each": [f"REFRESH MATERIALIZED VIEW {view}" for view in views],
        "refresh_all()": ["SELECT protonbase.refresh_all()"],
    }
    for _ in range(costs.run.repeats):
        for step, statements in refreshes.items():
            for name in names:
                costs.db.execute(f"UPDATE {name} SET n = n + 1 WHERE id = 1")
            costs.measure(step, statements)
        costs.measure("protonbase.tables", [TABLES])
        costs.measure("protonbase.views", [VIEWS])
        costs.measure("protonbase.streams", [STREAMS])
        costs.measure("prune()", [PRUNE])
    costs.check(views)
    measure_worker(costs, list(views))
    costs.measure("dropping the views", [f"DROP MATERIALIZED VIEW {view}" for view in views])
    costs.measure("dropping the tables", [f"DROP TABLE {name}" for name in names])


def chain(costs: Costs, count: int) -> None:
    """Views that each read the one before."""
    costs.db.execute(TABLE.format("link0", ROWS))
    views = {f"link{i + 1}": f"SELECT id, n + 1 AS n FROM link{i}" for i in range(count)}
    costs.measure("creating them", [VIEW.format(*view) for view in views.items()])
    for _ in range(costs.run.repeats):
        costs.db.execute("UPDATE link0 SET n = n + 1 WHERE id = 1")
        costs.measure("protonbase.views", [VIEWS])
        costs.measure("refreshing them", [f"SELECT protonbase.refresh('link{count}', true)"])
        costs.measure("prune()", [PRUNE])
    costs.check(views)


def rounds(costs: Costs, count: int) -> None:
    """A write and a refresh, again and again in one transaction."""
    costs.db.execute(TABLE.format("t", ROWS))
    views = {"copy": "TABLE t", "totals": "SELECT n % 2 AS odd, sum(id) FROM t GROUP BY 1"}
    steps = {"copy": "adding rows to a view", "totals": "changing one group of an aggregate"}
    for view, query in views.items():
        costs.db.execute(VIEW.format(view, query))
        for _ in range(costs.run.repeats):
            loop = f"""DO $$ BEGIN FOR i IN 51 .. 50 + {count} LOOP
                           INSERT INTO t VALUES (i, 0); REFRESH MATERIALIZED VIEW {view};
                       END LOOP; END $$"""
            costs.measure(steps[view], [loop])
            costs.check({view: query})
            costs.db.execute(f"DELETE FROM t WHERE id > 50; REFRESH MATERIALIZED VIEW {view}")
            costs.db.execute("VACUUM")


def nesting(costs: Costs, count: int) -> None:
    """CTEs that each use a column of the one before three times."""
    costs.db.execute(TABLE.format("c0", ROWS))
    steps = (
        f"c{i + 1} AS MATERIALIZED (SELECT id, (n + n + n) % 1000 AS n FROM c{i})"
        for i in range(count)
    )
    query = f"WITH {', '.join(steps)} TABLE c{count}"
    costs.measure("creating the view", [VIEW.format("v", query)])
    for _ in range(costs.run.repeats):
        costs.db.execute("UPDATE c0 SET n = n + 1 WHERE id = 1")
        costs.measure("refreshing one row", ["REFRESH MATERIALIZED VIEW v"])
    costs.check({"v": query})


def compare(run: Run, shape: Callable[[Costs, int], None], what: str, size: int) -> list[str]:
    """Reports each step, and returns it as a line of the manual's table."""
    small = Costs(run)
    shape(small, size)
    large = Costs(run)
    shape(large, 10 * size)
    lines = []
    for step, samples in large.time.items():
        case, rival = f"{10 * size:,} {what}: {step}", f"{size:,}"
        ratio = run.report.compare(case, samples, rival, small.time[step], at_most=AT_MOST)
        missed = " **missed**" if ratio > AT_MOST else ""
        cells = [case, f"{figure(statistics.median(samples))} ms", figure(ratio) + missed, "", ""]
        if step in large.memory:
            ours, theirs = (statistics.median(costs.memory[step]) for costs in (large, small))
            run.report.compare_memory(case, ours, rival, theirs, at_most=10)
            cells[3:] = f"{ours:.1f} MB", figure(ours / theirs)
        lines.append(f"| {' | '.join(cells)} |\n")
    return lines


def growth(run: Run) -> None:
    """ten times the tables, views in a chain, refreshes in a transaction and nested CTEs"""
    with run.cluster.connect() as admin, pruning_every(admin, 0):
        lines = [
            *compare(run, tables, "tables", run.size(100, 20)),
            *compare(run, chain, "views in a chain", run.size(20, 5)),
            *compare(run, rounds, "refreshes in a transaction", run.size(500, 100)),
            *compare(run, nesting, "nested CTEs", run.size(4, 2)),
        ]
    (run.output / "growth.md").write_text("".join(lines))
