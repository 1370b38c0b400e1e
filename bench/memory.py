"""A backend's private memory, which must not follow the size of a change or its own age."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import Connection, value
from exact import create_view, last_action
from measure import Run

VIEWS = {
    "join": "SELECT f.id, f.n, d.name FROM fact f LEFT JOIN dim d ON d.id = f.dim",
    "aggregate": "SELECT id / 4 AS bucket, avg(n), max(n) FROM fact GROUP BY 1",
}


def private_memory(db: Connection) -> float:
    """Megabytes that the backend holds, apart from shared memory and files."""
    status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024


def peak_memory(run: Run, statement: str) -> float:
    """The most that a new backend is seen to hold while it runs the statement."""
    with run.cluster.connect("bench") as db, ThreadPoolExecutor() as pool:
        db.execute("SET work_mem = '4MB'; SET maintenance_work_mem = '4MB'; SET jit = off")
        db.execute("SET protonbase.refresh_strategy = incremental")
        running, peak = pool.submit(db.execute, statement), 0.0
        while not running.done():
            peak = max(peak, private_memory(db))
            time.sleep(0.005)
        running.result()
    return peak


def create_views(run: Run, storage: str = "") -> Connection:
    db = run.cluster.create_database("bench")
    db.execute(
        f"""CREATE TABLE dim (id int PRIMARY KEY, name text);
            CREATE TABLE fact (id int PRIMARY KEY, dim int, n int) {storage};
            CREATE INDEX ON fact (dim);
            INSERT INTO dim SELECT i, 'name ' || i FROM generate_series(0, 99) i"""
    )
    if "PARTITION" in storage:
        db.execute("CREATE TABLE part PARTITION OF fact DEFAULT")
    for name, query in VIEWS.items():
        create_view(db, f"{name}_view", query)
    return db


def peaks_of_change(run: Run, rows: int) -> dict[str, float]:
    insert = f"INSERT INTO fact SELECT i, i % 100, i FROM generate_series(1, {rows}) i"
    update = "UPDATE fact SET n = n + 1"
    create_views(run, "USING protonbase")
    peaks = {"inserted, capture by the access method": peak_memory(run, insert)}
    db = create_views(run, "PARTITION BY RANGE (id)")
    for done, change in {"inserted": insert, "updated": update}.items():
        peaks[f"{done}, capture by triggers on a partition"] = peak_memory(run, change)
        peaks |= {f"{done}, {step}": peak for step, peak in peaks_of_refreshes(run, db).items()}
    return peaks


def peaks_of_refreshes(run: Run, db: Connection) -> dict[str, float]:
    peaks = {}
    for name, query in VIEWS.items():
        view = f"{name}_view"
        peaks[f"refresh of the {name}"] = peak_memory(run, f"REFRESH MATERIALIZED VIEW {view}")
        assert last_action(db, view) == "incremental"
        digest = "SELECT sum(hash_record_extended(r, 0)) FROM ({}) r"
        assert value(db, digest.format(f"TABLE {view}")) == value(db, digest.format(query))
    return peaks


def spill(run: Run) -> None:
    """peak memory for a change of five million rows, with work_mem = 4MB"""
    rows = run.size(5_000_000, 1_000_000)
    small, large = peaks_of_change(run, rows // 10), peaks_of_change(run, rows)
    for step, peak in large.items():
        case = f"{rows:,} rows {step}"
        run.report.compare_memory(case, peak, "a tenth of the rows", small[step], at_most=1.5)


def session(run: Run) -> None:
    """memory of a connection after 10,000 refreshes"""
    db = create_views(run)
    db.execute("INSERT INTO fact SELECT i, i % 100, i FROM generate_series(0, 999) i")
    count = run.size(10_000, 2_000)
    sizes = []
    for i in range(count):
        db.execute(f"UPDATE fact SET n = n + 1 WHERE id = {i % 1000}")
        db.execute(f"REFRESH MATERIALIZED VIEW {list(VIEWS)[i % 2]}_view")
        sizes.append(private_memory(db))
    case = f"A connection after {count:,} refreshes"
    run.report.compare_memory(
        case, sizes[-1], f"after {count // 10:,}", sizes[count // 10], at_most=1.1
    )
