"""Cases on the 18-table join."""

import statistics
import time

import psycopg

import wide18
from cluster import Connection, value
from exact import check_exact, create_view
from measure import Contest, Run, Samples, figure, timed
from wide18 import QUERY, Change, new_products

REFRESH = "REFRESH MATERIALIZED VIEW v"
STOCK = "PostgreSQL's REFRESH"


def with_view(db: Connection) -> Connection:
    create_view(db, "v", QUERY)
    db.execute("VACUUM ANALYZE v")
    return db


def stock_refresh(run: Run) -> Samples:
    """PostgreSQL's own refresh at its best: with no index to rebuild, and no JIT."""
    with run.cluster.connect("bench") as db:
        db.execute(f"SET jit = off; CREATE MATERIALIZED VIEW stock AS {QUERY}")
        return [timed(db, "REFRESH MATERIALIZED VIEW stock") for _ in range(run.repeats)]


class PgIvm:
    """The view under pg_ivm, which needs the join columns too, where the server has it."""

    def __init__(self, run: Run) -> None:
        self.db = None
        available = "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_ivm'"
        if value(run.cluster.connect(), available):
            self.db = wide18.database(run, "pg_ivm", extension=False)
            self.db.execute("CREATE EXTENSION pg_ivm; SET jit = off")
            self.db.execute("SELECT pgivm.create_immv('v', %s)", [wide18.with_join_columns()])
            self.db.execute("CREATE INDEX ON v (id); ANALYZE v")
        self.limit = run.size(60, 5)

    def compare(self, change: Change, ours: Samples) -> str:
        """Its write, which maintains the view, against our write and refresh."""
        if not self.db:
            return ""
        self.db.execute(f"SET statement_timeout = '{self.limit}s'")
        try:
            samples = [timed(self.db, "; ".join(change(turn).values())) for turn in range(3)]
        except psycopg.errors.QueryCanceled:
            return f"over {self.limit} s"
        finally:
            self.db.execute("RESET statement_timeout")
        theirs = statistics.median(samples)
        ratio = theirs / statistics.median(ours)
        return f"{figure(theirs)} ms, {figure(ratio)} times our write and refresh"


def changes(run: Run) -> None:
    """wide18 under each kind of change, beside a full refresh and the tuned SQL delta"""
    n = run.orders
    # The change, the limit against the tuned SQL delta, and the speedup over a full refresh.
    cases: dict[str, tuple[Change, float | None, float]] = {
        "1 order": (new_products(1, n), 2, 0),
        "one customer's city": (wide18.new_city, 2, 200),
        f"{n // 1000:,} orders": (new_products(n // 1000, n), 1, 30),
        "500 rows of five tables": (wide18.several_tables(n), None, 30),
        "500 inserts": (wide18.inserts(n), 1.5, 0),
        "late payments": (wide18.late_payments(n), 1.5, 0),
        f"{n // 100:,} orders": (new_products(n // 100, n), 1, 0),
        f"{n // 10:,} orders": (new_products(n // 10, n), 1, 0),
        "a row of each of the 18 tables": (wide18.every_table(n), 1.5, 0),
        "500 deletes": (wide18.deletes(n), 1.5, 0),
    }
    db = with_view(wide18.database(run))
    tuned = wide18.TunedDelta(run.cluster.connect("bench"))
    pg_ivm = PgIvm(run)
    stock = stock_refresh(run)
    for name, (change, at_most, speedup) in cases.items():
        contest = Contest()
        for turn in contest.turns(run.repeats):
            start = time.perf_counter()
            written = wide18.write(db, change(turn))
            contest["write"].append((time.perf_counter() - start) * 1000)
            delta = tuned.statements(written)
            contest.time(turn, {"ours": (db, REFRESH), "tuned": (tuned.db, delta)})
        check_exact(db, "v", QUERY)
        check_exact(db, "tuned", "TABLE v")
        case, ours = f"wide18: {name}", contest["ours"]
        peer = pg_ivm.compare(change, [a + b for a, b in zip(contest["write"], ours, strict=True)])
        run.report.compare(case, ours, STOCK, stock, speedup=speedup, pg_ivm=peer)
        run.report.compare(case, ours, "tuned SQL", contest["tuned"], at_most=at_most)


def scale(run: Run) -> None:
    """the same change on ten times the orders"""
    sizes = {"small": run.orders, "large": run.orders * 10}
    dbs = {name: with_view(wide18.database(run, name, orders)) for name, orders in sizes.items()}
    contest = Contest()
    for turn in contest.turns(run.repeats * 3):
        for name, db in dbs.items():
            wide18.write(db, new_products(500, sizes[name])(turn))
        contest.time(turn, {name: (db, REFRESH) for name, db in dbs.items()})
    for db in dbs.values():
        check_exact(db, "v", QUERY)
    case, rival = f"500 of {sizes['large']:,} orders", f"of {run.orders:,}"
    run.report.compare(case, contest["large"], rival, contest["small"], at_most=1.5)


def width(run: Run) -> None:
    """the same change on 2, 6, 12 and 18 tables"""
    db = wide18.database(run)
    views = {f"v{tables}": wide18.narrowed(tables) for tables in (2, 6, 12, 18)}
    for view, query in views.items():
        create_view(db, view, query)
    db.execute("VACUUM ANALYZE")
    contest = Contest()
    for turn in contest.turns(run.repeats * 3):
        wide18.write(db, new_products(500, run.orders)(turn))
        contest.time(turn, {view: (db, f"REFRESH MATERIALIZED VIEW {view}") for view in views})
    for view, query in views.items():
        check_exact(db, view, query)
    for tables in 6, 12, 18:
        case, ours = f"500 orders, {tables} tables", contest[f"v{tables}"]
        run.report.compare(case, ours, "2 tables", contest["v2"], at_most=tables / 2)


def cold(run: Run) -> None:
    """the first refresh of a new connection, as pg_cron runs it"""
    db = with_view(wide18.database(run))
    samples = []
    for turn in range(run.repeats * 3):
        wide18.write(db, new_products(500, run.orders)(turn))
        with run.cluster.connect("bench") as new:
            samples.append(timed(new, REFRESH))
    check_exact(db, "v", QUERY)
    run.report.compare("500 orders, new connection", samples, STOCK, stock_refresh(run), speedup=30)


def idle(run: Run) -> None:
    """a refresh when nothing changed"""
    db = with_view(wide18.database(run))
    contest = Contest()
    for turn in contest.turns(1000, warm_up=10):
        contest.time(turn, {"ours": (db, REFRESH), "select": (db, "SELECT 1")})
    scans = """SELECT sum(seq_scan + idx_scan) FROM pg_stat_xact_user_tables
               WHERE schemaname = 'public' AND relname <> 'v'"""
    with db.transaction():
        before = value(db, scans)
        db.execute(REFRESH)
        read = value(db, scans) - before
    check_exact(db, "v", QUERY)
    case = "Nothing changed"
    run.report.compare(case, contest["ours"], "SELECT 1", contest["select"], at_most=10)
    run.report.row(case, f"{read} scans of tables", "", "", run.report.verdict("none", read == 0))


def create(run: Run) -> None:
    """creating the view"""
    db = with_view(wide18.database(run))
    ours = "SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = 'v'::regclass"
    indexes = [
        f"CREATE INDEX ON stock USING {row[0].split(' USING ')[1]}" for row in db.execute(ours)
    ]
    contenders = {
        "ours": (db, f"CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS {QUERY}"),
        "stock": (db, "; ".join([f"CREATE MATERIALIZED VIEW stock AS {QUERY}", *indexes])),
    }
    contest = Contest()
    for turn in contest.turns(run.repeats):
        db.execute("DROP MATERIALIZED VIEW IF EXISTS v, stock")
        contest.time(turn, contenders)
    check_exact(db, "v", "TABLE stock")
    rival = "a plain one, same indexes"
    run.report.compare("Creating the view", contest["ours"], rival, contest["stock"], at_most=1.3)


def storage(run: Run) -> None:
    """bytes of state, log and index"""
    db = with_view(wide18.database(run))
    private = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
                 WHERE relnamespace = 'protonbase_store'::regnamespace AND relkind = 'r'"""
    empty = value(db, private)
    wide18.write(db, new_products(run.orders // 100, run.orders)(0))
    logged = value(db, private) - empty
    db.execute(REFRESH)
    check_exact(db, "v", QUERY)
    rows = value(db, "SELECT pg_table_size('v')")
    for case, size in {
        "index on the view": value(db, "SELECT pg_indexes_size('v')"),
        "catalog, empty logs and all state": empty,
        f"log of {run.orders // 100:,} updated orders": logged,
    }.items():
        rival = f"the view's rows, {rows // 1024:,} kB"
        run.report.row(f"Storage: {case}", f"{size // 1024:,} kB", rival, figure(size / rows))
