"""The choice between a delta and recomputing, for changes of every size."""

import statistics
from collections.abc import Callable

import chart
import wide18
from cluster import Connection
from exact import check_exact, create_view, last_action
from joins import stock_refresh
from measure import Contest, Run, timed

STRATEGIES = "auto", "incremental", "full"
RIVAL = "REFRESH CONCURRENTLY"

# Queries that cost little beside their changes, each with a unique column.
SHAPES = {
    "One table": "SELECT id, amount * 2 AS twice FROM orders",
    "Three tables": """SELECT o.id, o.amount, cu.name AS customer, pr.name AS product FROM orders o
        JOIN customer cu ON cu.id = o.customer_id JOIN product pr ON pr.id = o.product_id""",
    "An aggregate": "SELECT channel_id AS id, sum(amount) FROM orders GROUP BY 1",
}


class Copies:
    """A view of one query for each strategy, and a plain one."""

    def __init__(self, run: Run, db: Connection, query: str, turns: int) -> None:
        self.run, self.db, self.turns = run, db, turns
        db.execute(f"CREATE MATERIALIZED VIEW plain AS {query}; CREATE UNIQUE INDEX ON plain (id)")
        self.refreshes = {
            RIVAL: (db, "SET LOCAL jit = off; REFRESH MATERIALIZED VIEW CONCURRENTLY plain")
        }
        for strategy in STRATEGIES:
            create_view(db, f"v_{strategy}", query)
            choose = f"SET protonbase.refresh_strategy = {strategy}"
            self.refreshes[strategy] = db, f"{choose}; REFRESH MATERIALIZED VIEW v_{strategy}"

    def race(
        self, change: Callable[[int], object], names: list[str], turns: int, warm_up: int
    ) -> Contest:
        contest = Contest()
        for turn in contest.turns(turns, warm_up):
            change(turn)
            contest.time(turn, {name: self.refreshes[name] for name in names})
        return contest

    def compare(self, shape: str, count: int, orders: int) -> Contest:
        """Times each after a change to so many orders, and reports on strategy auto."""

        def change(turn: int) -> None:
            wide18.write(self.db, wide18.new_products(count, orders)(turn))

        # Whatever follows a recompute finds cold caches, which would swamp a small change.
        small = count <= orders // 100
        self.db.execute("VACUUM ANALYZE")
        quick = self.race(change, ["auto", "incremental"], self.run.repeats * 4 * small, 2 * small)
        contest = self.race(change, list(self.refreshes), 2 if small else self.turns, small)
        contest.update(quick)
        for strategy in STRATEGIES:
            check_exact(self.db, f"v_{strategy}", "TABLE plain")

        better = min("incremental", "full", key=lambda name: statistics.median(contest[name]))
        case, auto = f"{shape}, strategy auto, {count:,} of {orders:,} orders", contest["auto"]
        self.run.report.compare(case, auto, RIVAL, contest[RIVAL], at_most=1)
        self.run.report.compare(case, auto, f"our {better}", contest[better], at_most=1.3)
        return contest


def sizes(run: Run) -> None:
    """wide18 under each strategy, with changes of every size; draws the chart"""
    db = wide18.database(run)
    copies = Copies(run, db, wide18.QUERY, turns=4)
    stock = stock_refresh(run)
    curves: dict[str, dict[int, float]] = {name: {} for name in [*STRATEGIES, RIVAL, "REFRESH"]}
    for count in [1, *(run.orders // part for part in (1000, 100, 10, 3, 1))]:
        contest = copies.compare("wide18", count, run.orders)
        for name, curve in curves.items():
            curve[count] = statistics.median(contest.get(name, stock))

    wide18.write(db, wide18.new_products(1, run.orders)(0))
    timed(*copies.refreshes["auto"])
    action = last_action(db, "v_auto")
    verdict = run.report.verdict("incremental", action == "incremental")
    run.report.row("wide18, strategy auto, then 1 order", action, "", "", verdict)
    title = f"Refreshing wide18, {run.orders:,} orders"
    (run.output / "refresh-time.svg").write_text(chart.draw(title, curves))


def shapes(run: Run) -> None:
    """cheaper queries under each strategy, for which recomputing pays sooner"""
    orders = run.orders // 2
    for shape, query in SHAPES.items():
        copies = Copies(run, wide18.database(run, orders=orders), query, turns=6)
        for part in 10, 3, 1:
            copies.compare(shape, orders // part, orders)
