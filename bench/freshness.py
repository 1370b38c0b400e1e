"""Fresh reads, against plain reads of a view and against its query."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import wide18
from cluster import Connection
from exact import check_exact
from fresh import TOTALS, make_totals, read_from_changes
from measure import Contest, Run

OPTIONS = "refresh_mode = incremental"
WRITE = "\\set id random(1, {})\nUPDATE sale SET amount = amount + 1 WHERE id = :id;\n"


def race(run: Run, scripts: dict[str, str], *options: str) -> Contest:
    """Milliseconds for each transaction of prepared statements, once their plans are made."""
    contest = Contest()
    for turn in contest.turns(run.repeats, warm_up=0):
        for name in reversed(scripts) if turn % 2 else scripts:
            rate = run.pgbench(scripts[name], "-Mprepared", f"-T{run.size(2, 1)}", *options)
            contest[name].append(1000 / rate)
    return contest


@contextmanager
def meanwhile(run: Run, script: str, rate: int) -> Iterator[None]:
    """Has one more client run the script so many times a second."""
    command = ["pgbench", "-n", "-f-", f"-R{rate}", "-T3600", "bench"]
    environment = run.cluster.environment()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, env=environment
    ) as client:
        assert client.stdin
        client.stdin.write(script)
        client.stdin.close()
        try:
            yield
        finally:
            client.terminate()


def lookups(run: Run) -> None:
    """one row of wide18 by its key, read fresh"""
    db = wide18.database(run)
    db.execute("CREATE TABLE other (n int)")
    for view, options in ("plain", OPTIONS), ("fresh", f"{OPTIONS}, fresh_reads"):
        db.execute(f"CREATE MATERIALIZED VIEW {view} WITH ({options}) AS {wide18.QUERY}")
    db.execute("VACUUM ANALYZE plain, fresh")
    scripts = {
        view: f"\\set id random(1, {run.orders})\nSELECT * FROM {view} WHERE id = :id;\n"
        for view in ("plain", "fresh")
    }

    def compare(case: str, at_most: float) -> None:
        contest = race(run, scripts)
        case = f"`wide18`, one row by key, {case}"
        run.report.compare(
            case, contest["fresh"], "a plain read", contest["plain"], at_most=at_most
        )
        check_exact(db, "fresh", wide18.QUERY)

    compare("nothing pending", 3)
    with meanwhile(run, "INSERT INTO other VALUES (1)", 2000):
        compare("nothing pending, 2,000 other commits a second", 3)
    wide18.write(db, wide18.new_products(100, run.orders)(0))
    compare("100 orders pending", 10)

    scripts = {"table": scripts["plain"].replace("plain", "orders")}
    contest = Contest()
    for turn in contest.turns(run.repeats * 2):
        for option in ("false", "true") if turn % 2 else ("true", "false"):
            db.execute(f"ALTER MATERIALIZED VIEW fresh SET (fresh_reads = {option})")
            contest[option].append(1000 / run.pgbench(scripts["table"], "-Mprepared", "-T1"))
    case = "A query that touches no such view"
    run.report.compare(case, contest["true"], "without the option", contest["false"], at_most=1.02)


def time_reads(run: Run, db: Connection, quiet: bool = False) -> Contest:
    """Unless `quiet`, a commit comes between any two reads, so that none reuses another."""
    contest = Contest()
    for turn in contest.turns(run.repeats * 3, warm_up=2):
        if not quiet:
            db.execute("SELECT pg_current_xact_id()")
        contest.time(turn, {name: (db, f"EXECUTE {name}") for name in ("fresh", "query")})
    check_exact(db, "totals", TOTALS)
    return contest


def lag(run: Run) -> None:
    """all of an aggregate, read fresh with more and more changes pending"""
    sales = run.size(1_000_000, 100_000)
    db = run.cluster.create_database("bench")
    make_totals(db, sales, shops=1000)
    db.execute("VACUUM")
    db.execute(f"PREPARE fresh AS TABLE totals; PREPARE query AS {TOTALS}")

    done = 0
    for pending in sales // 1000, sales // 200, sales // 100, sales // 50, sales // 10, sales:
        db.execute(f"UPDATE sale SET amount = amount + 1 WHERE id > {done} AND id <= {pending}")
        db.execute("VACUUM sale")
        done = pending
        contest = time_reads(run, db)
        how = "" if read_from_changes(db, "TABLE totals") else ", by the query"
        case = f"1,000 groups of {sales:,} rows, {pending:,} updates pending{how}"
        speedup, at_most = (30, None) if pending == sales // 1000 else (None, 1.5)
        run.report.compare(
            case, contest["fresh"], "its query", contest["query"], speedup=speedup, at_most=at_most
        )
        if speedup:
            contest = time_reads(run, db, quiet=True)
            case = "The same, with no commit between reads"
            run.report.compare(case, contest["fresh"], "its query", contest["query"], speedup=30)

    db.execute("REFRESH MATERIALIZED VIEW totals")
    db.execute("ALTER MATERIALIZED VIEW totals SET (refresh_interval = '1 s')")
    contest = Contest()
    for turn in contest.turns(run.repeats * 2):
        for option in ("false", "true") if turn % 2 else ("true", "false"):
            db.execute(f"ALTER MATERIALIZED VIEW totals SET (fresh_reads = {option})")
            rate = run.pgbench(WRITE.format(sales), "-Mprepared", "-c4", "-j2", "-T2")
            contest[option].append(1000 / rate)
    check_exact(db, "protonbase.fresh(NULL::totals)", TOTALS)
    case = "Four writers of that view, refreshed each second"
    run.report.compare(
        case, contest["true"], "without `fresh_reads`", contest["false"], speedup=0.97
    )
