"""The TPC-H case."""

import os
import statistics
from pathlib import Path

from exact import check_exact, create_view
from measure import Contest, Run, figure
from tpch import load, query, replace_orders


def tpch(run: Run) -> None:
    """the 22 TPC-H queries on the data in TPCH_DIR, with one order in 1,000 replaced"""
    if "TPCH_DIR" not in os.environ:
        run.report.row("TPC-H", "skipped: TPCH_DIR is not set")
        return
    folder = Path(os.environ["TPCH_DIR"])
    db = run.cluster.create_database("bench")
    load(db, folder)
    stock = run.cluster.connect("bench")
    stock.execute("SET jit = off")
    speedups = []
    for number in range(1, 23):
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
            case, contest["ours"], "PostgreSQL's REFRESH", contest["stock"], speedup=2 * touched
        )
        speedups += [ratio] * touched
    mean = statistics.geometric_mean(speedups)
    case = f"TPC-H, geometric mean of the {len(speedups)} touched"
    verdict = run.report.verdict("at least 20", mean >= 20)
    run.report.row(case, "", "", f"{figure(mean)} times as fast", verdict)
