"""Dropping a partition whose totals are frozen."""

from cluster import Connection, value
from measure import Contest, Run

SMALL = 10_000


def create(db: Connection, name: str, rows: int) -> None:
    """A table with so many rows in an old month and a few in the present one, and its rollup."""
    db.execute(
        f"""DROP TABLE IF EXISTS {name} CASCADE;
            CREATE TABLE {name} (at timestamptz NOT NULL, shop int, amount int)
                PARTITION BY RANGE (at) WITH (history_retention = 0);
            CREATE TABLE {name}_old PARTITION OF {name} FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');
            CREATE TABLE {name}_new PARTITION OF {name} FOR VALUES FROM ('2020-02-01') TO (MAXVALUE);
            INSERT INTO {name} SELECT timestamptz '2020-01-01' + i * interval '30 days' / {rows}, i % 100, 1
                FROM generate_series(1, {rows}) i;
            INSERT INTO {name} SELECT now(), i % 100, 1 FROM generate_series(1, 1000) i;
            CREATE MATERIALIZED VIEW {name}_daily
                WITH (refresh_mode = incremental, frozen_where = 'day < current_date - 30') AS
                SELECT at::date AS day, shop, sum(amount) AS total FROM {name} GROUP BY 1, 2;
            INSERT INTO {name} VALUES (now(), 1, 1)"""
    )


def retention(run: Run) -> None:
    """dropping a frozen partition, and the next refresh"""
    db = run.cluster.create_database("bench")
    sizes = {"large": run.size(1_000_000, 100_000), "small": SMALL}
    contest = Contest()
    for turn in contest.turns(run.repeats):
        for name, rows in sizes.items():
            create(db, name, rows)

        job = "DROP TABLE {0}_old; REFRESH MATERIALIZED VIEW {0}_daily"
        contest.time(turn, {name: (db, job.format(name)) for name in sizes})
        for name, rows in sizes.items():
            if value(db, f"SELECT sum(total) FROM {name}_daily") != rows + 1001:
                raise AssertionError(f"{name}_daily has lost its totals")

    case = f"Dropping a frozen partition of {sizes['large']:,} rows, and the next refresh"
    run.report.compare(case, contest["large"], f"{SMALL:,} rows", contest["small"], at_most=5)
