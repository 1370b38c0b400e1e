"""Shards that publish partial results, or their raw rows, to one subscriber."""

from cluster import Cluster, Connection, value
from exact import create_view

PUBLISHER = {"wal_level": "logical"}
SUBSCRIBER = {"wal_retrieve_retry_interval": "100ms", "max_logical_replication_workers": "8"}

SALE = "CREATE TABLE sale (shard int, id serial, city int, amount numeric, PRIMARY KEY (shard, id))"
PARTIAL = """CREATE TABLE partial (shard int, city int, n bigint, total numeric, most numeric,
                                   PRIMARY KEY (shard, city))"""
PART = """SELECT shard, city, count(*) AS n, sum(amount) AS total, max(amount) AS most
          FROM sale GROUP BY shard, city"""
COMBINED = "SELECT city, sum(n)::bigint AS n, sum(total), max(most) FROM partial GROUP BY city"
DIRECT = "SELECT city, count(*) AS n, sum(amount), max(amount) FROM sale GROUP BY city"


def make_shard(cluster: Cluster, database: str, raw: bool = False) -> Connection:
    db = cluster.create_database(database)
    db.execute(SALE)
    if not raw:
        db.execute(PARTIAL)
        create_view(db, "part", PART)
        db.execute("SELECT protonbase.create_sink('part', 'partial')")
    db.execute(f"CREATE PUBLICATION p FOR TABLE {'sale' if raw else 'partial'}")
    return db


def make_subscriber(
    cluster: Cluster, database: str, shards: list[Cluster], raw: bool = False
) -> Connection:
    """Its view "whole" combines the databases of that name on the shards."""
    db = cluster.create_database(database)
    db.execute(SALE if raw else PARTIAL)
    create_view(db, "whole", DIRECT if raw else COMBINED)
    for number, shard in enumerate(shards):
        source = shard.conninfo(database).replace("'", "''")
        db.execute(f"CREATE SUBSCRIPTION {database}{number} CONNECTION '{source}' PUBLICATION p")
    return db


def has_caught_up(shard: Connection, position: str) -> bool:
    """Has the subscriber applied all of this database up to that position of the WAL?"""
    applied = """SELECT coalesce(bool_and(write_lsn >= %s::pg_lsn), false)
                 FROM pg_stat_replication JOIN pg_stat_activity USING (pid)
                 WHERE datname = current_database()"""
    return bool(value(shard, applied, [position]))
