"""What capture costs those who write."""

from cluster import Connection, value
from exact import check_exact, create_view
from measure import Contest, Run

NO_HISTORY = "WITH (history_retention = 0)"

# For each table: how it is reported, how it is stored, and how many views read it.
TABLES = {
    "untracked": ("untracked", "USING heap", 0),
    "triggers": ("by triggers", "USING heap", 1),
    "triggers_10": ("by triggers, 10 views", "USING heap", 10),
    "triggers_0": ("by triggers, no history", f"USING heap {NO_HISTORY}", 1),
    "method": ("by the access method", "USING protonbase", 1),
    "method_10": ("by the access method, 10 views", "USING protonbase", 10),
    "method_0": ("by the access method, no history", f"USING protonbase {NO_HISTORY}", 1),
}
TRACKED = list(TABLES)[1:]
COLUMNS = "id int PRIMARY KEY, branch int, balance int, name text"

# The least that a trigger can log.  It has no commit times, and no index on the key.
LOGGED_BY_PLPGSQL = f"""
    CREATE TABLE by_plpgsql ({COLUMNS});
    CREATE TABLE log (sign int, data by_plpgsql, xid xid8 DEFAULT pg_current_xact_id());
    CREATE INDEX ON log (xid);
    CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO log VALUES (-1, old), (1, new); RETURN NULL; END';
    CREATE TRIGGER log AFTER UPDATE ON by_plpgsql FOR EACH ROW EXECUTE FUNCTION log()"""


def fill(table: str, first: int, rows: int) -> str:
    ids = f"generate_series({first}, {first + rows - 1}) i"
    return f"INSERT INTO {table} SELECT i, i % 100, 0, 'account ' || i FROM {ids}"


def create_tables(db: Connection, rows: int) -> dict[str, str]:
    """Returns the views over them."""
    views = {}
    for table, (_, storage, readers) in TABLES.items():
        db.execute(f"CREATE TABLE {table} ({COLUMNS}) {storage}; {fill(table, 1, rows)}")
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


def race_writers(run: Run, tables: list[str], turns: int) -> Contest:
    contest = Contest()
    for turn in contest.turns(turns):
        for table in reversed(tables) if turn % 2 else tables:
            update = f"UPDATE {table} SET balance = balance + 1 WHERE id = :id;\n"
            script = f"\\set id random(1, 100000)\n{update}"
            rate = run.pgbench(script, "-Mprepared", "-c4", "-j2", "-T1")
            contest[table].append(1000 / rate)
    return contest


def writers(run: Run) -> None:
    """four clients that each update one row at a time, by a prepared statement"""
    db = run.cluster.create_database("bench")
    db.execute(f"{LOGGED_BY_PLPGSQL}; {fill('by_plpgsql', 1, 100_000)}")
    views = create_tables(db, 100_000)
    for fsync in "on", "off":
        db.execute(f"ALTER SYSTEM SET fsync = {fsync}")
        db.execute("SELECT pg_reload_conf()")
        contest = race_writers(run, [*TABLES, "by_plpgsql"], run.repeats * run.size(4, 1))
        case, untracked = f"Single-row writers, fsync {fsync}", contest["untracked"]
        for table in TRACKED:
            how, storage, _ = TABLES[table]
            share = 0.82 if NO_HISTORY in storage else 0.72
            run.report.compare(
                f"{case}, {how}", contest[table], "untracked", untracked, speedup=share
            )
        how = "a PL/pgSQL log trigger instead"
        run.report.compare(
            f"{case}, {how}", contest["by_plpgsql"], "untracked", untracked, speedup=0
        )
    check_views(db, views)


def load(run: Run) -> None:
    """a bulk load, by COPY and by INSERT ... SELECT, into a table with a primary key"""
    rows, file = run.size(500_000, 50_000), run.cluster.dir / "rows"
    db = run.cluster.create_database("bench")
    db.execute(f"CREATE TABLE batch ({COLUMNS}); {fill('batch', 1, rows)}")
    db.execute(f"COPY batch TO '{file}'")
    tables = [table for table, (_, _, readers) in TABLES.items() if readers <= 1]
    ways = {
        "COPY": {table: f"COPY {table} FROM '{file}'" for table in tables},
        "INSERT ... SELECT": {table: fill(table, 1, rows) for table in tables},
    }
    for way, statements in ways.items():
        contest = Contest()
        for turn in contest.turns(run.repeats * 2):
            # Each turn finds empty tables, and reuses the buffers and WAL files of the last.
            db = run.cluster.create_database("bench")
            views = create_tables(db, 0)
            db.execute("CHECKPOINT")
            contest.time(turn, {table: (db, sql) for table, sql in statements.items()})
        check_views(db, views)
        for table in tables[1:]:
            case = f"Loading {rows:,} rows by {way}, {TABLES[table][0]}"
            untracked = contest["untracked"]
            run.report.compare(case, contest[table], "untracked", untracked, at_most=1.25)


def toast(run: Run) -> None:
    """the WAL for updating one small column of a row that has a value of 32 kB"""
    db = run.cluster.create_database("bench")
    large = "(SELECT string_agg(md5(i::text || id), '') FROM generate_series(1, 1024) i)"
    rows, views, wal = 200, {}, {}
    for table in "untracked", "triggers", "method":
        db.execute(f"CREATE TABLE {table} ({COLUMNS}) {TABLES[table][1]}")
        db.execute(f"{fill(table, 1, rows)}; UPDATE {table} SET name = {large}")
        if table in TRACKED:
            views[f"{table}_view"] = f"SELECT id, balance, name FROM {table}"
            create_view(db, f"{table}_view", views[f"{table}_view"])
        start = value(db, "SELECT pg_current_wal_insert_lsn()")
        for turn in range(5 * rows):
            db.execute(f"UPDATE {table} SET balance = balance + 1 WHERE id = {turn % rows + 1}")
        written = value(db, "SELECT pg_current_wal_insert_lsn() - %s", [start])
        wal[table] = float(written) / (5 * rows)
    check_views(db, views)
    untracked = wal.pop("untracked")
    for table, ours in wal.items():
        run.report.row(
            f"WAL for an update beside a value of 32 kB, {TABLES[table][0]}",
            f"{ours:.0f} bytes",
            f"untracked, {untracked:.0f} bytes",
            f"{ours / untracked:.2f} times the WAL",
            run.report.verdict("at most 5", ours <= 5 * untracked),
        )
