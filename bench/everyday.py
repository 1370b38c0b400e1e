"""The views of reports.py: what a change costs, and what is stored for that."""

import os
import re
import statistics
from dataclasses import dataclass, field

from cluster import Connection, value
from exact import create_view, last_action
from measure import Contest, Run, figure
from reports import AWKWARD, EVERYDAY, TABLES, Sample

REFRESH = "REFRESH MATERIALIZED VIEW v"

ROWS_READ = """SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class
               WHERE relnamespace::regnamespace::text IN ('public', 'protonbase_store')"""
INDEXES = """SELECT oid::regclass::text FROM pg_class
             WHERE relkind = 'i' AND relnamespace = 'public'::regnamespace"""
STATE_SIZE = """SELECT coalesce(sum(pg_total_relation_size(t)), 0)
                FROM protonbase_store.view_states, unnest(state_tables) t"""
INPUT_SIZE = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
                WHERE oid IN (SELECT refobjid FROM pg_depend JOIN pg_rewrite r ON r.oid = objid
                              WHERE ev_class = 'v'::regclass) AND relkind = 'r'"""


@dataclass
class Site:
    """A database whose large tables have so many rows."""

    db: Connection
    rows: int
    tables: set[str] = field(default_factory=set)
    advised: list[str] = field(default_factory=list)
    turn: int = 0

    def prepare(self, sample: Sample) -> None:
        """Makes the sample's view, and those of its tables that no earlier one has needed."""
        for name in set(sample.tables.split()) - self.tables:
            self.db.execute(TABLES[name].format(rows=self.rows))
            self.db.execute("VACUUM ANALYZE")
            self.tables.add(name)
        create_view(self.db, "v", sample.query)

    def follow_advice(self) -> None:
        before = set(self.db.execute(INDEXES))
        for (line,) in self.db.execute("SELECT * FROM protonbase.explain('v')").fetchall():
            if line.startswith("CREATE INDEX"):
                self.db.execute(line)
        self.advised = [name for (name,) in set(self.db.execute(INDEXES)) - before]
        self.db.execute("ANALYZE")

    def change(self, sample: Sample) -> None:
        self.db.execute(sample.change.format(rows=self.rows, turn=self.turn))
        self.turn += 1

    def finish(self, sample: Sample) -> None:
        with self.db.transaction():
            self.db.execute(REFRESH)
            if self.db.execute("SELECT * FROM protonbase.verify('v')").fetchall():
                raise AssertionError(f"the view differs from its query: {sample.name}")
        self.db.execute("DROP MATERIALIZED VIEW IF EXISTS v, rival")
        while self.advised:
            self.db.execute(f"DROP INDEX {self.advised.pop()}")


def open_site(run: Run, name: str, rows: int) -> Site:
    db = run.cluster.create_database(name)
    db.execute("SET jit = off")
    return Site(db, rows)


def chosen(run: Run, samples: list[Sample]) -> list[Sample]:
    """Those whose names match the pattern in SAMPLES, and that this server can run."""
    named = [each for each in samples if re.search(os.environ.get("SAMPLES", ""), each.name)]
    if run.cluster.has_extension("postgis"):
        return named
    run.report.row("Samples that need PostGIS", "skipped")
    return [each for each in named if "postgis" not in TABLES.get(each.tables, "")]


def report_footprint(run: Run, site: Site, sample: Sample) -> None:
    with site.db.transaction():
        site.change(sample)
        before = value(site.db, ROWS_READ)
        site.db.execute(REFRESH)
        read = value(site.db, ROWS_READ) - before
    met = read < site.rows / 100 and last_action(site.db, "v") == "incremental"
    verdict = run.report.verdict("under 1%", met)
    run.report.row(f"{sample.name}: rows read", str(read), f"{site.rows:,} rows", "", verdict)
    state, tables = (float(value(site.db, size)) / 2**20 for size in (STATE_SIZE, INPUT_SIZE))
    sizes = f"{figure(state)} MB", f"its tables, {figure(tables)} MB", f"{state / tables:.2f}"
    run.report.row(f"{sample.name}: state", *sizes)


def everyday(run: Run) -> None:
    """windows, percentiles, recursion and the like, after a change to one row"""
    rows = run.size(200_000, 20_000)
    small, large = open_site(run, "bench", rows), open_site(run, "large", rows * 10)
    turns = run.repeats * 4
    for sample in chosen(run, EVERYDAY):
        for site in small, large:
            site.prepare(sample)
            site.follow_advice()
        small.db.execute(f"CREATE MATERIALIZED VIEW rival AS {sample.query}")
        stock, ours = Contest(), Contest()
        for turn in stock.turns(run.repeats):
            stock.time(turn, {"stock": (small.db, "REFRESH MATERIALIZED VIEW rival")})
        for turn in ours.turns(turns, warm_up=3):
            small.change(sample)
            large.change(sample)
            ours.time(turn, {"small": (small.db, REFRESH), "large": (large.db, REFRESH)})

        compare = run.report.compare
        compare(sample.name, ours["small"], "PostgreSQL's REFRESH", stock["stock"], speedup=30)
        compare(
            f"{sample.name}: 10 times the rows",
            ours["large"],
            "a tenth",
            ours["small"],
            at_most=1.5,
        )
        report_footprint(run, small, sample)
        small.finish(sample)
        large.finish(sample)


def awkward(run: Run) -> None:
    """changes whose delta can be far dearer than recomputing, with no index added"""
    site = open_site(run, "bench", 20_000)
    for sample in chosen(run, AWKWARD):
        site.prepare(sample)
        create_view(site.db, "rival", sample.query)
        full = "SET LOCAL protonbase.refresh_strategy = full; REFRESH MATERIALIZED VIEW rival"
        contest = Contest()
        for turn in contest.turns(run.repeats, warm_up=0):
            site.change(sample)
            contest.time(turn, {"auto": (site.db, REFRESH), "full": (site.db, full)})
        worst, recomputing = max(contest["auto"]), statistics.median(contest["full"])
        run.report.row(
            f"{sample.name} ({last_action(site.db, 'v')})",
            f"{figure(statistics.median(contest['auto']))} ms, at worst {figure(worst)}",
            f"our recomputing, {figure(recomputing)} ms",
            f"at worst {figure(worst / recomputing)} times the time",
            run.report.verdict("at most twice, plus 20 ms", worst <= 2 * recomputing + 20),
        )
        site.finish(sample)
