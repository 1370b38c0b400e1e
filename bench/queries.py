"""The TPC-H and TPC-DS cases."""

import os
import re
import statistics
from collections import defaultdict
from pathlib import Path

import psycopg

import tpcds as ds
from cluster import Connection, value
from exact import check_exact, create_view, difference
from measure import Contest, Run, figure, timed
from tpch import load, query, replace_orders

STOCK = "PostgreSQL's REFRESH"

# Milliseconds after which a plain TPC-DS query is cancelled: when it is timed, and when it
# runs only to check our view.  The last is for the creation of that.
CAP = 5000
CHECK_CAP = 3 * CAP
OUR_CAP = 6 * CAP

# A TPC-DS view is created again, or a plain one refreshed again, within so many milliseconds.
ALLOWANCE = 600


def open_database(run: Run, variable: str) -> tuple[Path, Connection, Connection] | None:
    """The folder that the variable names, a connection for our views, and one for plain views."""
    if variable not in os.environ:
        run.report.row(variable.removesuffix("_DIR"), f"skipped: {variable} is not set")
        return None
    db = run.cluster.create_database("bench")
    stock = run.cluster.connect("bench")
    for connection in db, stock:
        connection.execute("SET jit = off")
    return Path(os.environ[variable]), db, stock


def report_speedup(
    run: Run, suite: str, speedups: list[float], target: float, remark: str = ""
) -> None:
    if speedups:
        mean = statistics.geometric_mean(speedups)
        case = f"{suite}, geometric mean of the {len(speedups)} touched{remark}"
        verdict = run.report.verdict(f"at least {target}", mean >= target)
        run.report.row(case, "", "", f"{figure(mean)} times as fast", verdict)


def tpch(run: Run) -> None:
    """the 22 TPC-H queries on the data in TPCH_DIR, with one order in 1,000 replaced"""
    if not (opened := open_database(run, "TPCH_DIR")):
        return
    folder, db, stock = opened
    load(db, folder)
    speedups = []
    for number in (n for n in range(1, 23) if run.wants(f"q{n}")):
        sql = query(db, folder, number)
        create_view(db, "v", sql)
        stock.execute(f"CREATE MATERIALIZED VIEW stock AS {sql}")
        contenders = {
            "ours": (db, "REFRESH MATERIALIZED VIEW v"),
            "stock": (stock, "REFRESH MATERIALIZED VIEW stock"),
        }
        contest = Contest()
        for turn in contest.turns(run.repeats):
            replace_orders(db, 1000, number * (run.repeats + 1) + turn)
            contest.time(turn, contenders)
        check_exact(db, "v", "TABLE stock")
        db.execute("DROP MATERIALIZED VIEW v, stock")

        touched = any(name in sql for name in ("orders", "lineitem", "revenue0"))
        case = f"TPC-H Q{number}{'' if touched else ', not touched'}"
        ratio = run.report.compare(
            case, contest["ours"], STOCK, contest["stock"], speedup=4 * touched
        )
        speedups += [ratio] * touched
    report_speedup(run, "TPC-H", speedups, 50)


def check_with_ties(db: Connection, view: str, stock: str, sql: str) -> None:
    """The view equals the plain one, except that a LIMIT may have chosen among ties."""
    if not difference(db, view, f"TABLE {stock}"):
        return
    tied = re.sub(r"limit (\d+)\s*$", r"FETCH FIRST \1 ROWS WITH TIES", sql)
    strays = f"SELECT count(*) FROM (TABLE {view} EXCEPT ALL ({tied})) stray"
    surplus = f"SELECT (SELECT count(*) FROM {view}) - (SELECT count(*) FROM {stock})"
    if tied == sql or value(db, strays) or value(db, surplus):
        check_exact(db, view, f"TABLE {stock}")


def timed_within(db: Connection, sql: str, cap: int) -> float | None:
    """Milliseconds that the statement takes; None if it is cancelled at the cap."""
    db.execute(f"SET statement_timeout = {cap}")
    try:
        return timed(db, sql)
    except psycopg.errors.QueryCanceled:
        return None
    finally:
        db.execute("RESET statement_timeout")


def create_both(db: Connection, stock: Connection, number: int, sql: str, columns: str) -> Contest:
    """Creates ours_N and stock_N, up to three times.  One that is cancelled has no samples."""
    create = "CREATE MATERIALIZED VIEW {}_{} ({}) {} AS {}".format
    contenders = [
        ("ours", db, "WITH (refresh_mode = incremental)", OUR_CAP),
        ("stock", stock, "", CAP),
    ]
    contest = Contest()
    for turn in range(3):
        db.execute(f"DROP MATERIALIZED VIEW IF EXISTS ours_{number}, stock_{number}")
        for name, session, options, cap in reversed(contenders) if turn % 2 else contenders:
            time = timed_within(session, create(name, number, columns, options, sql), cap)
            contest[name] = [] if time is None else [*contest[name], time]
        if not all(contest.values()) or sum(contest["ours"] + contest["stock"]) > ALLOWANCE:
            break
    return contest


def report_creation(run: Run, number: int, times: Contest) -> float | None:
    """Our time over the plain view's, or over the cap; None if we have no view."""
    case = f"TPC-DS q{number}, creating"
    if not times["ours"]:
        verdict = run.report.verdict("created", False)
        run.report.row(case, f"cancelled at {figure(OUR_CAP)} ms", "", "in no mean", verdict)
        return None
    if times["stock"]:
        return run.report.compare(case, times["ours"], "a plain view", times["stock"], at_most=4)
    return run.report.compare(
        f"{case}, an upper bound", times["ours"], "a plain view, cancelled", [CAP], at_most=4
    )


def create_all(
    run: Run, db: Connection, stock: Connection, queries: dict[int, tuple[str, str]]
) -> dict[int, Contest]:
    """Creates the views and reports on that.  Returns the times of the queries that we have."""
    creation = {}
    ratios = []
    for number, (sql, columns) in queries.items():
        times = create_both(db, stock, number, sql, columns)
        if ratio := report_creation(run, number, times):
            creation[number] = times
            ratios.append(ratio)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        bound = "" if all(times["stock"] for times in creation.values()) else ", an upper bound"
        case = f"TPC-DS, creating, geometric mean of {len(ratios)}{bound}"
        verdict = run.report.verdict("at most 1.5", mean <= 1.5)
        run.report.row(case, "", "", f"{figure(mean)} times the time", verdict)
    return creation


def refresh_all(
    run: Run, db: Connection, stock: Connection, creation: dict[int, Contest]
) -> dict[int, Contest]:
    """Refreshes our views at each turn, and plain ones at as many of the last as they afford."""
    refresh: dict[int, Contest] = defaultdict(Contest)
    for turn in range(run.repeats + 1):
        ds.replace_sales(db, 1000, turn)
        for number, created in creation.items():
            ours = timed(db, f"REFRESH MATERIALIZED VIEW ours_{number}")
            if turn == 0:
                continue
            times = refresh[number]
            times["ours"].append(ours)
            if created["stock"] and (run.repeats - turn) * min(created["stock"]) <= ALLOWANCE:
                times["stock"].append(timed(stock, f"REFRESH MATERIALIZED VIEW stock_{number}"))
    return refresh


def create_by_another_plan(stock: Connection, number: int, sql: str, columns: str) -> bool:
    """Tries to make stock_N after all.  It is nested loops that make most such queries slow."""
    stock.execute("SET enable_nestloop = off")
    create = f"CREATE MATERIALIZED VIEW stock_{number} ({columns}) AS {sql}"
    time = timed_within(stock, create, CHECK_CAP)
    stock.execute("RESET enable_nestloop")
    return time is not None


def tpcds(run: Run) -> None:
    """the 99 TPC-DS queries on the data in TPCDS_DIR, with one sale in 1,000 replaced"""
    if not (opened := open_database(run, "TPCDS_DIR")):
        return
    folder, db, stock = opened
    ds.load(db, folder)
    queries = {n: ds.query(db, folder, n) for n in range(1, 100) if run.wants(f"q{n}")}
    refresh = refresh_all(run, db, stock, create_all(run, db, stock, queries))

    speedups = []
    unchecked = []
    for number, times in refresh.items():
        sql, columns = queries[number]
        if times["stock"] or create_by_another_plan(stock, number, sql, columns):
            check_with_ties(db, f"ours_{number}", f"stock_{number}", sql)
        else:
            unchecked.append(f"q{number}")
        touched = any(table in sql for table in ds.FACTS)
        case = f"TPC-DS q{number}{'' if touched else ', not touched'}"
        rival = STOCK
        if not times["stock"]:
            case, rival = f"{case}, a lower bound", "a plain view's creation, cancelled"
        ratio = run.report.compare(
            case, times["ours"], rival, times["stock"] or [CAP], speedup=1 * touched
        )
        speedups += [ratio] * touched
    bound = "" if all(times["stock"] for times in refresh.values()) else ", a lower bound"
    report_speedup(run, "TPC-DS", speedups, 30, bound)
    if unchecked:
        run.report.row(
            f"TPC-DS, **not checked**, for want of a plain result: {' '.join(unchecked)}"
        )
