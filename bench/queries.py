"""The TPC-H and TPC-DS cases."""

import os
import re
import statistics
from collections import defaultdict
from pathlib import Path

import tpcds as ds
from cluster import Connection, value
from exact import check_exact, create_view, difference
from measure import Contest, Run, figure, timed
from tpch import load, query, replace_orders

STOCK = "PostgreSQL's REFRESH"

# A plain view that takes more milliseconds than this to create is refreshed only once.
SLOW = 1000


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


def report_speedup(run: Run, suite: str, speedups: list[float], target: float) -> None:
    if speedups:
        mean = statistics.geometric_mean(speedups)
        case = f"{suite}, geometric mean of the {len(speedups)} touched"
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


def report_creation(run: Run, creation: dict[int, Contest]) -> None:
    ratios = [
        run.report.compare(
            f"TPC-DS q{number}, creating", times["ours"], "a plain view", times["stock"], at_most=4
        )
        for number, times in creation.items()
    ]
    mean = statistics.geometric_mean(ratios)
    case = f"TPC-DS, creating, geometric mean of {len(ratios)}"
    verdict = run.report.verdict("at most 1.5", mean <= 1.5)
    run.report.row(case, "", "", f"{figure(mean)} times the time", verdict)


def create_both(db: Connection, stock: Connection, number: int, sql: str, columns: str) -> Contest:
    """Creates ours_N and stock_N; three times over, unless that is slow."""
    create = "CREATE MATERIALIZED VIEW {}_{} ({}) {} AS {}".format
    contenders = {
        "ours": (db, create("ours", number, columns, "WITH (refresh_mode = incremental)", sql)),
        "stock": (stock, create("stock", number, columns, "", sql)),
    }
    contest = Contest()
    for turn in range(3):
        db.execute(f"DROP MATERIALIZED VIEW IF EXISTS ours_{number}, stock_{number}")
        contest.time(turn, contenders)
        if contest["stock"][-1] > SLOW:
            break
    return contest


def tpcds(run: Run) -> None:
    """the 99 TPC-DS queries on the data in TPCDS_DIR, with one sale in 1,000 replaced"""
    if not (opened := open_database(run, "TPCDS_DIR")):
        return
    folder, db, stock = opened
    ds.load(db, folder)
    queries = {n: ds.query(db, folder, n) for n in range(1, 100) if run.wants(f"q{n}")}
    creation = {n: create_both(db, stock, n, *queries[n]) for n in queries}
    report_creation(run, creation)

    refresh: dict[int, Contest] = defaultdict(Contest)
    for turn in range(run.repeats + 1):
        ds.replace_sales(db, 1000, turn)
        for number in queries:
            times = refresh[number]
            times["ours"].append(timed(db, f"REFRESH MATERIALIZED VIEW ours_{number}"))
            if turn == run.repeats or (turn > 0 and creation[number]["stock"][-1] <= SLOW):
                times["stock"].append(timed(stock, f"REFRESH MATERIALIZED VIEW stock_{number}"))

    speedups = []
    for number, (sql, _) in queries.items():
        check_with_ties(db, f"ours_{number}", f"stock_{number}", sql)
        touched = any(table in sql for table in ds.FACTS)
        case = f"TPC-DS q{number}{'' if touched else ', not touched'}"
        times = refresh[number]
        ratio = run.report.compare(
            case, times["ours"][1:], STOCK, times["stock"], speedup=1 * touched
        )
        speedups += [ratio] * touched
    report_speedup(run, "TPC-DS", speedups, 30)
