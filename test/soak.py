"""Mixes writers, refreshes, DDL and crashes on one server, and verifies views and history."""

import argparse
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import errors

from cluster import Cluster, Connection, value
from exact import check_exact

SETTINGS = {
    "deadlock_timeout": "100ms",
    "protonbase.history_retention": "1d",
    "protonbase.prune_interval": "2s",
}

SCHEMA = """
CREATE TABLE account (id int PRIMARY KEY, region int, balance int);
CREATE TABLE region (id int, name text) USING protonbase;
CREATE TABLE payment (day int, account int, amount numeric) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF payment FOR VALUES FROM (0) TO (5);
CREATE TABLE late PARTITION OF payment FOR VALUES FROM (5) TO (10);
CREATE TABLE spare (amount numeric, account int, day int);
CREATE TABLE note (account int, body text) WITH (history_retention = 0);
CREATE ROLE keeper;
ALTER TABLE note OWNER TO keeper;
CREATE INDEX ON payment (account);
CREATE INDEX ON account (region);
INSERT INTO account SELECT i, i % 10, 0 FROM generate_series(0, 199) i;
INSERT INTO region SELECT i, 'region ' || i FROM generate_series(0, 9) i;
INSERT INTO spare SELECT i, i, 10 FROM generate_series(0, 49) i;
"""

# The tables whose past is sampled, and the columns that no DDL below takes away.
SAMPLED = {"account": "id, region, balance", "region": "id, name", "payment": "day, amount"}

VIEWS = {
    "joined": """SELECT a.id, name, day, amount FROM account a
                 LEFT JOIN region r ON r.id = a.region LEFT JOIN payment p ON p.account = a.id""",
    "totals": "SELECT name, count(*), sum(amount), max(day) FROM joined GROUP BY name",
    "ranks": "SELECT id, rank() OVER (PARTITION BY region ORDER BY balance) FROM account",
    "idle": "SELECT id FROM account WHERE NOT EXISTS (SELECT FROM payment WHERE account = id)",
    "noted": "SELECT DISTINCT region, body FROM account JOIN note ON account = id",
    "scheduled": "SELECT day, avg(amount), min(amount) FROM payment GROUP BY day",
    "current": "SELECT name, count(*) FROM region GROUP BY name",
}
OPTIONS = {"scheduled": ", refresh_interval = '1 s'", "current": ", refresh_on_commit"}

# {a} stands for an account, and {n} for a digit.
WRITES = [
    "INSERT INTO payment VALUES ({n}, {a}, {a}.5), ({n}, {a}, {a}.5)",
    "INSERT INTO late VALUES (7, {a}, {n})",
    "DELETE FROM payment WHERE account = {a}",
    "UPDATE payment SET day = {n} WHERE account = {a}",
    "UPDATE account SET balance = balance + {n} WHERE id BETWEEN {a} AND {a} + 5",
    "INSERT INTO account VALUES ({a}, {n}, 0) ON CONFLICT (id) DO UPDATE SET region = {n}",
    "DELETE FROM account WHERE id = {a}",
    "UPDATE region SET name = 'region {a}' WHERE id = {n}",
    "DELETE FROM note WHERE account = {a}; INSERT INTO note VALUES ({a}, {n})",
    "SAVEPOINT s; DELETE FROM payment WHERE day = {n}; ROLLBACK TO s",
]
ENDINGS = ["COMMIT"] * 6 + ["ROLLBACK", "PREPARE TRANSACTION '{id}'"]

DDL = [
    "ALTER TABLE account DROP IF EXISTS extra, ADD extra int DEFAULT 3",
    "ALTER TABLE note DROP IF EXISTS extra, ADD extra int; ALTER TABLE note ALTER extra TYPE text",
    "ALTER TABLE note SET UNLOGGED; DELETE FROM note WHERE account < 9; ALTER TABLE note SET LOGGED",
    "ALTER TABLE payment ATTACH PARTITION spare FOR VALUES FROM (10) TO (11)",
    "ALTER TABLE payment DETACH PARTITION spare",
    "ALTER TABLE account DISABLE TRIGGER ALL",
    "ALTER TABLE region SET ACCESS METHOD heap",
    "ALTER TABLE region SET ACCESS METHOD protonbase",
    "TRUNCATE early",
    "VACUUM FULL account, joined",
    "VACUUM ANALYZE payment, joined",
    "SELECT protonbase.purge_history('note')",
    "SELECT protonbase.prune()",
    "UPDATE note SET body = body;" * 9,
    "SET LOCAL protonbase.max_log_size = 64; SET LOCAL ROLE keeper; SELECT protonbase.prune()",
    "ALTER MATERIALIZED VIEW idle SET (refresh_mode = full);"
    "ALTER MATERIALIZED VIEW idle SET (refresh_mode = incremental)",
    "DROP MATERIALIZED VIEW IF EXISTS passing;"
    "CREATE MATERIALIZED VIEW passing WITH (refresh_mode = incremental) AS TABLE spare",
]

# Errors that any client must expect here, and those of the DDL that does not apply just now.
RETRIED = {"40001", "40P01", "55P03", "57014", "57P01", "57P02", "57P03"}
NOT_APPLICABLE = ("is already a partition", "is not a partition")


def checksum(db: Connection, table: str, source: str) -> Any:
    row = f"ROW({SAMPLED[table]})::text"
    return value(db, f"SELECT md5(string_agg({row}, '' ORDER BY {row})) FROM {source}")


def verify(db: Connection, view: str) -> None:
    if rows := db.execute("SELECT * FROM protonbase.verify(%s) LIMIT 10", [view]).fetchall():
        raise AssertionError(f"{view} differs from its query: {rows}")


class Soak:
    """One run.  Each actor repeats a step on a connection of its own, until `over` is set."""

    def __init__(self, cluster: Cluster, pause: float, crash_every: float) -> None:
        self.cluster, self.pause, self.crash_every = cluster, pause, crash_every
        self.over = threading.Event()
        self.counts: Counter[str] = Counter()
        self.samples: list[tuple[str, Any, Any]] = []

    def write(self, db: Connection) -> None:
        db.execute("BEGIN")
        for statement in random.choices(WRITES, k=random.randint(1, 4)):
            db.execute(statement.format(a=random.randrange(200), n=random.randrange(10)))
        db.execute(random.choice(ENDINGS).format(id=random.getrandbits(64)))

    def resolve(self, db: Connection) -> None:
        for (name,) in db.execute("SELECT gid FROM pg_prepared_xacts").fetchall():
            # It may be still in its session's hands, or in those of another that resolves it.
            with suppress(errors.ObjectNotInPrerequisiteState, errors.UndefinedObject):
                db.execute(f"{random.choice(['COMMIT', 'COMMIT', 'ROLLBACK'])} PREPARED '{name}'")

    def refresh(self, db: Connection) -> None:
        db.execute(f"SET statement_timeout = {random.choice([0, 0, 0, random.randint(1, 9)])}")
        db.execute(f"REFRESH MATERIALIZED VIEW {random.choice(list(VIEWS))}")

    def write_and_refresh(self, db: Connection) -> None:
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_sleep(0.01)")
        db.execute(random.choice(WRITES).format(a=random.randrange(200), n=random.randrange(10)))
        db.execute(f"REFRESH MATERIALIZED VIEW {random.choice(list(VIEWS))}; COMMIT")

    def compare(self, db: Connection) -> None:
        """Under one snapshot, a view that has just been refreshed equals its query."""
        view = random.choice(list(VIEWS))
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        db.execute("LOCK payment, account, region, note IN ACCESS SHARE MODE")
        db.execute(f"REFRESH MATERIALIZED VIEW {view}")
        check_exact(db, view, VIEWS[view])
        db.execute("COMMIT")

    def alter(self, db: Connection) -> None:
        db.execute(random.choice(DDL))

    def sample(self, db: Connection) -> None:
        """Notes what a table holds while nobody can change it, and rereads an older note."""
        table = random.choice(list(SAMPLED))
        db.execute(f"BEGIN; LOCK {table} IN SHARE MODE")
        instant = value(db, "SELECT clock_timestamp()")
        self.samples.append((table, instant, checksum(db, table, table)))
        db.execute("COMMIT")
        self.check_sample(db, *random.choice(self.samples))

    def check_sample(self, db: Connection, table: str, instant: Any, expected: Any) -> None:
        if checksum(db, table, f"protonbase.as_of(NULL::{table}, '{instant}')") != expected:
            raise AssertionError(f"the past of {table} at {instant} has changed")

    def repeat(self, step: Callable[[Connection], None], pause: float) -> None:
        while not self.over.is_set():
            try:
                with psycopg.connect(self.cluster.conninfo("soak"), autocommit=True) as db:
                    while not self.over.wait(random.uniform(0, 2 * pause)):
                        step(db)
                        self.counts[step.__name__] += 1
            except psycopg.Error as error:
                lost = isinstance(error, psycopg.OperationalError) and error.sqlstate is None
                if lost or error.sqlstate in RETRIED:
                    time.sleep(0.05)
                elif not any(text in str(error) for text in NOT_APPLICABLE):
                    raise

    def crash(self) -> None:
        """Kills the server, or one of its processes, which makes it recover just the same."""
        while not self.over.wait(random.uniform(0.5, 1.5) * self.crash_every):
            if random.random() < 0.3:
                self.cluster.kill()
                self.cluster.start()
            else:
                with suppress(ProcessLookupError):
                    os.kill(random.choice(self.cluster.processes()), signal.SIGKILL)
                time.sleep(0.2)
            self.cluster.wait_until_ready()
            self.counts["crash"] += 1

    def set_up(self) -> None:
        db = self.cluster.create_database("soak")
        db.execute(SCHEMA)
        for view, query in VIEWS.items():
            options = f"refresh_mode = incremental{OPTIONS.get(view, '')}"
            db.execute(f"CREATE MATERIALIZED VIEW {view} WITH ({options}) AS {query}")

    def check_all(self) -> None:
        db = self.cluster.connect("soak")
        self.resolve(db)
        for view, query in VIEWS.items():
            db.execute(f"REFRESH MATERIALIZED VIEW {view}")
            check_exact(db, view, query)
            verify(db, view)
        for sample in random.sample(self.samples, min(len(self.samples), 200)):
            self.check_sample(db, *sample)
        actions = "SELECT action, count(*) FROM protonbase.refresh_history GROUP BY action"
        self.counts.update({f"recent {action}": count for action, count in db.execute(actions)})

    def run(self, seconds: float) -> None:
        self.set_up()
        often = [self.write, self.write, self.resolve, self.refresh, self.refresh, self.compare]
        often += [self.write_and_refresh]
        with ThreadPoolExecutor(len(often) + 3) as pool:
            actors = [pool.submit(self.repeat, step, self.pause) for step in often]
            actors += [
                pool.submit(self.repeat, s, 15 * self.pause) for s in (self.alter, self.sample)
            ]
            crasher = pool.submit(self.crash)
            try:
                wait([*actors, crasher], seconds, FIRST_EXCEPTION)
            finally:
                self.over.set()
                crasher.result()
                # An actor may be waiting for a prepared transaction.
                while wait(actors, 0.5).not_done:
                    with self.cluster.connect("soak") as db:
                        self.resolve(db)
        for actor in actors:
            actor.result()
        self.check_all()


def main() -> int:
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=1200, help="how long to run")
    parser.add_argument("--pause", type=float, default=0.01, help="mean seconds between steps")
    parser.add_argument("--crash-every", type=float, default=20, help="mean seconds between kills")
    arguments = parser.parse_args()
    with Cluster() as cluster:
        cluster.init(SETTINGS)
        cluster.start()
        soak = Soak(cluster, arguments.pause, arguments.crash_every)
        try:
            soak.run(arguments.seconds)
        finally:
            print(", ".join(f"{name}: {count}" for name, count in sorted(soak.counts.items())))
            crash = cluster.new_crash()
            print(crash or "", end="")
    print("the server crashed by itself" if crash else "every view and every sample is exact")
    return 1 if crash else 0


if __name__ == "__main__":
    sys.exit(main())
