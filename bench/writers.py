"""What capture costs those who write."""

from cluster import Connection
from exact import check_exact, create_view
from measure import Contest, Run

# For each table: how it is reported, its access method, and how many views read it.
TABLES = {
    "untracked": ("untracked", "heap", 0),
    "triggers": ("by triggers", "heap", 1),
    "triggers_10": ("by triggers, 10 views", "heap", 10),
    "method": ("by the access method", "protonbase", 1),
    "method_10": ("by the access method, 10 views", "protonbase", 10),
}
TRACKED = list(TABLES)[1:]


def fill(table: str, first: int, rows: int) -> str:
    ids = f"generate_series({first}, {first + rows - 1}) i"
    return f"INSERT INTO {table} SELECT i, i % 100, 0, 'account ' || i FROM {ids}"


def create_tables(db: Connection, rows: int) -> dict[str, str]:
    """Returns the views over them."""
    views = {}
    for table, (_, method, readers) in TABLES.items():
        columns = "id int PRIMARY KEY, branch int, balance int, name text"
        db.execute(f"CREATE TABLE {table} ({columns}) USING {method}; {fill(table, 1, rows)}")
        for i in range(readers):
            view = f"{table}_view_{i}"
            views[view] = f"SELECT id, balance, name FROM {table} WHERE branch = {i}"
            create_view(db, view, views[view])
    db.execute("VACUUM ANALYZE")
    return views


def check_views(db: Connection, views: dict[str, str]) -> None:
    for view, query in views.items():
        db.execute(f"REFRESH MATERIALIZED VIEW {view}")
        check_exact(db, view, query)


def writers(run: Run) -> None:
    """four clients that each update one row at a time"""
    db = run.cluster.create_database("bench")
    views = create_tables(db, 100_000)
    contest = Contest()
    for _ in contest.turns(run.repeats * run.size(5, 1)):
        for table in TABLES:
            update = f"UPDATE {table} SET balance = balance + 1 WHERE id = :id;\n"
            rate = run.pgbench(f"\\set id random(1, 100000)\n{update}", "-c4", "-j2", "-T1")
            contest[table].append(1000 / rate)
    check_views(db, views)
    for table in TRACKED:
        case = f"Single-row writers, {TABLES[table][0]}"
        run.report.compare(case, contest[table], "untracked", contest["untracked"], speedup=0.8)


def load(run: Run) -> None:
    """a bulk load by COPY into a table with a primary key"""
    db = run.cluster.create_database("bench")
    views = create_tables(db, 0)
    rows, file = run.size(500_000, 50_000), run.cluster.dir / "rows"
    tables = [table for table, (_, _, readers) in TABLES.items() if readers <= 1]
    contest = Contest()
    for turn in contest.turns(run.repeats * 2):
        db.execute(f"CREATE TEMP TABLE batch (LIKE untracked); {fill('batch', turn * rows, rows)}")
        db.execute(f"COPY batch TO '{file}'; DROP TABLE batch")
        contest.time(turn, {table: (db, f"COPY {table} FROM '{file}'") for table in tables})
    check_views(db, views)
    for table in tables[1:]:
        case = f"Loading {rows:,} rows, {TABLES[table][0]}"
        run.report.compare(case, contest[table], "untracked", contest["untracked"], at_most=1.35)
