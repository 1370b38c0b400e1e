"""Measures on a throwaway server.  Every case checks that its views are exact."""

import argparse
import os
import re
from pathlib import Path

import blame
import dashboards
import everyday
import freshness
import growth
import history
import joins
import memory
import nexmark
import pipelines
import queries
import repairs
import replacing
import retention
import sinks
import strategies
import writers
from cluster import TOP, Cluster, value
from measure import Report, Run

CASES = {
    case.__name__: case
    for case in [
        joins.changes,
        joins.scale,
        joins.width,
        joins.cold,
        joins.idle,
        joins.create,
        joins.storage,
        replacing.replace,
        strategies.sizes,
        strategies.shapes,
        nexmark.nexmark,
        queries.tpch,
        queries.tpcds,
        everyday.everyday,
        everyday.awkward,
        writers.writers,
        writers.load,
        writers.toast,
        pipelines.feed,
        pipelines.chain,
        pipelines.committers,
        retention.retention,
        sinks.sink,
        sinks.sharding,
        freshness.lookups,
        freshness.lag,
        dashboards.dashboard,
        dashboards.planning,
        history.history,
        repairs.repairs,
        blame.blame,
        blame.authors,
        memory.spill,
        memory.session,
        growth.growth,
    ]
}

# The data stays in memory and no commit waits for a disk, which would hide our overhead.
SETTINGS = {"shared_buffers": "4GB", "work_mem": "64MB", "max_wal_size": "16GB", "fsync": "off"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench",
        description=__doc__,
        epilog="cases:\n" + "".join(f"  {name:10}{case.__doc__}\n" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--quick", action="store_true", help="small sizes, which may miss targets")
    parser.add_argument("--orders", type=int, help="size of wide18 (default: 500,000)")
    parser.add_argument("--repeats", type=int, help="samples behind a median (default: 5)")
    parser.add_argument("--only", default="", metavar="q1,q2", help="these queries of a suite")
    parser.add_argument("--output", type=Path, default=TOP / "build" / "bench", metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - CASES.keys():
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    return arguments


def describe(cluster: Cluster) -> str:
    version = value(cluster.connect(), "SHOW server_version")
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else os.uname().machine
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    settings = ", ".join(f"{name} = {setting}" for name, setting in SETTINGS.items())
    return f"PostgreSQL {version}; {os.cpu_count()} cores, {processor}; {memory:.0f} GB; {settings}"


def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    orders = arguments.orders or (20_000 if arguments.quick else 500_000)
    repeats = arguments.repeats or (3 if arguments.quick else 5)
    with Cluster() as cluster:
        # refresh_all() locks every view, with its tables, logs and indexes.
        cluster.init(SETTINGS | {"max_locks_per_transaction": 256})
        cluster.start()
        report = Report(arguments.output / "results.md", describe(cluster))
        only = re.findall(r"[^\s,]+", arguments.only.lower())
        run = Run(cluster, report, arguments.output, arguments.quick, orders, repeats, only)
        for name in arguments.cases or CASES:
            CASES[name](run)
            cluster.disconnect()
    print(f"\n{report.missed} targets missed; results are in {arguments.output}")


main()
