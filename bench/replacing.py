"""Changing the query of a view that is being read."""

import threading
from concurrent.futures import ThreadPoolExecutor

import wide18
from cluster import Connection
from exact import check_exact
from measure import Contest, Run, Samples, figure, timed

CREATE = "CREATE MATERIALIZED VIEW wide18 WITH (refresh_mode = incremental) AS "
ADDED = {"a column": "o.seller_id", "a column that is mostly null": "o.coupon_id"}
LONGEST_WAIT = 200


def read_until(db: Connection, done: threading.Event) -> Samples:
    waits = []
    while not done.wait(0.005):
        waits.append(timed(db, "SELECT city FROM wide18 WHERE id = 7"))
    return waits


def replace_under_reads(run: Run, db: Connection, query: str) -> tuple[float, Samples]:
    done = threading.Event()
    with ThreadPoolExecutor() as pool, run.cluster.connect("bench") as reader:
        waits = pool.submit(read_until, reader, done)
        try:
            time = timed(db, f"SELECT protonbase.replace_query('wide18', $${query}$$)")
        finally:
            done.set()
        return time, waits.result()


def replace(run: Run) -> None:
    """Adding a column to wide18 with replace_query, while a session reads it"""
    db = wide18.database(run)
    waits: Samples = []
    for case, column in ADDED.items():
        query = wide18.QUERY.replace(wide18.FROM, f", {column} {wide18.FROM}")
        contest = Contest()
        for _ in contest.turns(run.repeats):
            db.execute("DROP MATERIALIZED VIEW IF EXISTS wide18; CHECKPOINT")
            contest["create"].append(timed(db, CREATE + wide18.QUERY))
            db.execute("CHECKPOINT")
            time, reads = replace_under_reads(run, db, query)
            contest["replace"].append(time)
            waits += reads
        check_exact(db, "wide18", query)
        run.report.compare(
            f"`replace_query`, adding {case}",
            contest["replace"],
            "creating the view",
            contest["create"],
            at_most=1.5,
        )
    verdict = run.report.verdict(f"at most {LONGEST_WAIT} ms", max(waits) <= LONGEST_WAIT)
    run.report.row("The slowest read meanwhile", f"{figure(max(waits))} ms", "", "", verdict)
