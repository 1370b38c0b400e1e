"""What a sink adds to a refresh, and what shards leave to their subscriber."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import shards
import wide18
from cluster import Cluster, value, wait_until
from exact import check_exact, create_view
from measure import Contest, Run, figure
from strategies import SHAPES

SHARDS = 3
CITIES = 100


def sink(run: Run) -> None:
    """a refresh with a sink, against one without"""
    orders = run.orders // 5
    for shape, query in {"wide18": wide18.QUERY, **SHAPES}.items():
        db = wide18.database(run, orders=orders)
        for view in "alone", "feeding":
            create_view(db, view, query)
        db.execute("CREATE TABLE copy (LIKE feeding, PRIMARY KEY (id))")
        db.execute("SELECT protonbase.create_sink('feeding', 'copy')")
        db.execute("VACUUM ANALYZE")
        refreshes = {
            view: (db, f"REFRESH MATERIALIZED VIEW {view}") for view in ("alone", "feeding")
        }
        for count in 1, 500:
            contest = Contest()
            for turn in contest.turns(run.repeats * 4, warm_up=2):
                wide18.write(db, wide18.new_products(count, orders)(turn))
                contest.time(turn, refreshes)
            case = f"{shape} with a sink, {count} orders"
            run.report.compare(case, contest["feeding"], "without", contest["alone"], at_most=2)
        check_exact(db, "copy", query)


def processor_time(cluster: Cluster) -> float:
    """Milliseconds that its present processes have run."""
    files = (Path(f"/proc/{pid}/schedstat") for pid in cluster.processes())
    return sum(int(file.read_text().split()[0]) for file in files) / 1e6


def feed(
    clusters: list[Cluster], center: Cluster, raw: bool, rounds: int, events: int
) -> tuple[float, float]:
    """The processor time of all shards and of the subscriber, for so many events a refresh."""
    name = "raw" if raw else "partials"
    sources = [shards.make_shard(cluster, name, raw) for cluster in clusters]
    target = shards.make_subscriber(center, name, clusters, raw)
    copying = "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate <> 'r'"
    wait_until(lambda: value(target, copying) == 0)
    before = sum(map(processor_time, clusters)), processor_time(center)
    for _ in range(rounds):
        for number, db in enumerate(sources):
            db.execute(f"""INSERT INTO sale (shard, city, amount)
                           SELECT {number}, i % {CITIES}, i FROM generate_series(1, {events}) i""")
            if not raw:
                db.execute("REFRESH MATERIALIZED VIEW part")
        for db in sources:
            wait_until(
                partial(shards.has_caught_up, db, value(db, "SELECT pg_current_wal_lsn()::text"))
            )
        target.execute("REFRESH MATERIALIZED VIEW whole")
    after = sum(map(processor_time, clusters)), processor_time(center)
    if value(target, "SELECT sum(n) FROM whole") != SHARDS * rounds * events:
        raise AssertionError("the subscriber has missed events")
    check_exact(target, "whole", shards.DIRECT if raw else shards.COMBINED)
    return after[0] - before[0], after[1] - before[1]


def sharding(run: Run) -> None:
    """three shards that ship partial results, against shipping their rows"""
    rounds, events = run.size(20, 4), 10_000
    with ExitStack() as stack:
        center, *clusters = (stack.enter_context(Cluster()) for _ in range(SHARDS + 1))
        for cluster in center, *clusters:
            role = shards.SUBSCRIBER if cluster is center else shards.PUBLISHER
            cluster.init({"fsync": "off", "autovacuum": "off", "max_worker_processes": 16} | role)
            cluster.start()
        partials, raw = (feed(clusters, center, raw, rounds, events) for raw in (False, True))
    for case, (on_shards, on_center) in {"partial results": partials, "raw rows": raw}.items():
        run.report.row(
            f"Shipping {case}: the subscriber, for {events:,} events of one shard",
            f"{figure(on_center / rounds / SHARDS)} ms",
            f"that shard, {figure(on_shards / rounds / SHARDS)} ms",
            f"{on_center / (on_center + on_shards):.1%} of the work",
        )
    run.report.row("The subscriber's work, against raw rows", "", "", f"{partials[1] / raw[1]:.1%}")
