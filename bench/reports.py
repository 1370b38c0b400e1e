"""Views as an application's developer writes them, with their tables and a typical change.

In the SQL, {rows} is the size of the large tables and {turn} counts the changes made so far.
"""

from dataclasses import dataclass

TABLES = {
    "ev": """
        CREATE TABLE ev (id int PRIMARY KEY, acct int, usr int, at timestamptz, amt numeric,
                         x float8, y float8, tag text);
        INSERT INTO ev SELECT i, i % 10, i % ({rows} / 10),
                              now() - ({rows} - i + 1000) * interval '10 min',
                              (hashint4(i) & 65535) / 100.0, hashint4(i) / 7e3, i % 1009 / 3.0,
                              'tag ' || hashint4(i) % 50
                       FROM generate_series(1, {rows}) i;
        CREATE INDEX ON ev (acct, at)""",
    "shelf": """
        CREATE TABLE shelf AS SELECT generate_series(0, 9) AS id;
        ALTER TABLE shelf ADD PRIMARY KEY (id)""",
    "stock": """
        CREATE TABLE stock (id int PRIMARY KEY, store int, v int);
        INSERT INTO stock SELECT i, i / 20, hashint4(i) & 1023 FROM generate_series(1, {rows}) i;
        CREATE INDEX ON stock (store)""",
    "node": """
        CREATE TABLE node (id int PRIMARY KEY, parent int);
        INSERT INTO node SELECT i, nullif(i / 4, 0) FROM generate_series(1, {rows}) i""",
    "edge": """
        CREATE TABLE edge (a int, b int, PRIMARY KEY (a, b));
        INSERT INTO edge SELECT i / 2, i FROM generate_series(2, {rows} / 2) i
                         UNION SELECT i, i / 3 FROM generate_series(3, {rows} / 2) i""",
    "title": """
        CREATE TABLE title (id int PRIMARY KEY, name text);
        INSERT INTO title SELECT i, 'title ' || i FROM generate_series(1000, {rows}) i;
        CREATE TABLE play (id int PRIMARY KEY, title int, kind int);
        INSERT INTO play SELECT i, {rows} - i, i % 10 FROM generate_series(1, {rows}) i;
        CREATE TABLE viewing (id int PRIMARY KEY, play int, title int);
        INSERT INTO viewing SELECT i, i, i FROM generate_series(1, {rows}) i""",
    "zone": """
        CREATE EXTENSION IF NOT EXISTS postgis;
        CREATE TABLE spot (id int PRIMARY KEY, geom geometry);
        INSERT INTO spot SELECT i, st_point(i % 500, i / 500) FROM generate_series(1, {rows}) i;
        CREATE TABLE zone (id int PRIMARY KEY, geom geometry);
        INSERT INTO zone SELECT i, st_expand(st_point(i % 100 * 5, i / 100 * 5), 1.5)
                         FROM generate_series(1, {rows} / 25) i;
        CREATE INDEX ON spot USING gist (geom); CREATE INDEX ON zone USING gist (geom)""",
    "ab": """
        CREATE TABLE a (id int PRIMARY KEY, k int, v int, g int, tags int[], words tsvector);
        INSERT INTO a SELECT i, i % 5, i, CASE WHEN i % 2 = 0 THEN 0 ELSE i END, ARRAY[i, i + 1],
                             to_tsvector('simple', 'word' || i / 2)
                      FROM generate_series(1, {rows}) i;
        CREATE TABLE b AS SELECT id, k, v + id % 2 AS v FROM a;
        ALTER TABLE b ADD PRIMARY KEY (id);
        CREATE TABLE dim AS SELECT i AS id, i % 7 AS kind FROM generate_series(0, 399) i;
        ALTER TABLE dim ADD PRIMARY KEY (id);
        CREATE TABLE fact AS SELECT id, id % 400 AS dim, v FROM a;
        CREATE INDEX ON a (k); CREATE INDEX ON a (g); CREATE INDEX ON b (k, v);
        CREATE INDEX ON fact (dim)""",
}


@dataclass
class Sample:
    name: str
    tables: str
    query: str
    change: str


APPEND = """INSERT INTO ev SELECT max(id) + 1, 3, 3, (SELECT at FROM ev ORDER BY id DESC LIMIT 1)
                                  + interval '1 s', 12.5 + {turn}, 0.1 * {turn}, 0.3, 'tag 7' FROM ev"""
DELETE = "DELETE FROM ev WHERE id = 5000 + {turn}"
BY_TIME = "PARTITION BY acct ORDER BY at"


def window(name: str, call: str) -> Sample:
    return Sample(name, "ev", f"SELECT id, {call} AS w FROM ev", APPEND)


def grouped(name: str, calls: str, change: str = DELETE) -> Sample:
    return Sample(name, "ev", f"SELECT acct, {calls} FROM ev GROUP BY acct", change)


def timed(name: str, condition: str) -> Sample:
    return Sample(name, "ev", f"SELECT id, amt FROM ev WHERE {condition}", APPEND)


# One row changes.
EVERYDAY = [
    window("Running sum", f"sum(amt) OVER ({BY_TIME})"),
    window("lag", f"lag(amt) OVER ({BY_TIME})"),
    window("Moving average", f"avg(amt) OVER ({BY_TIME} ROWS 9 PRECEDING)"),
    Sample(
        "Sessions",
        "ev",
        f"""SELECT id, count(*) FILTER (WHERE starts) OVER ({BY_TIME}) AS session
            FROM (SELECT *, at - lag(at) OVER ({BY_TIME}) > '30 min' AS starts FROM ev) e""",
        APPEND,
    ),
    window("row_number, no partition", "row_number() OVER (ORDER BY at)"),
    window("Running sum, no partition", "sum(amt) OVER (ORDER BY at)"),
    Sample(
        "rank over an aggregate",
        "ev",
        "SELECT usr, rank() OVER (ORDER BY max(at)) FROM ev GROUP BY usr",
        "INSERT INTO ev (id, usr, at) VALUES (-1 - {turn}, ({rows} - 1 + {turn} % 2) % ({rows} / 10), now())",
    ),
    grouped("Float sum and avg", "count(*), sum(x), avg(y)"),
    Sample("stddev and corr, no group", "ev", "SELECT stddev(x), corr(x, y) FROM ev", DELETE),
    grouped("percentile_cont", "percentile_cont(0.5) WITHIN GROUP (ORDER BY x)"),
    grouped("mode", "mode() WITHIN GROUP (ORDER BY tag)"),
    grouped("array_agg(DISTINCT)", "array_agg(DISTINCT tag)"),
    grouped("count(DISTINCT (a, b))", "count(DISTINCT (usr, tag))"),
    grouped("Last by an order", "(array_agg(amt ORDER BY at DESC))[1]", APPEND),
    grouped(
        "min, which leaves",
        "min(at)",
        "DELETE FROM ev WHERE id = (SELECT min(id) FROM ev WHERE id > 0)",
    ),
    Sample(
        "Rereading a day",
        "ev",
        """SELECT acct, date_trunc('day', at), string_agg(tag, ',' ORDER BY id)
           FROM ev GROUP BY 1, 2""",
        APPEND,
    ),
    Sample(
        "Correlated count",
        "ev shelf",
        "SELECT s.id, (SELECT count(*) FROM ev WHERE ev.acct = s.id) FROM shelf s",
        APPEND,
    ),
    Sample(
        "Above its group's average",
        "stock",
        "SELECT id FROM stock t WHERE v > (SELECT avg(v) * 1.2 FROM stock u WHERE u.store = t.store)",
        "UPDATE stock SET v = v + 100 WHERE id = 100 + {turn}",
    ),
    Sample(
        "Recursion, tree",
        "node",
        """WITH RECURSIVE r AS (SELECT id, 0 AS depth FROM node WHERE parent IS NULL
                                UNION ALL SELECT n.id, depth + 1 FROM r JOIN node n ON n.parent = r.id)
           TABLE r""",
        "DELETE FROM node WHERE id = {rows} / 2 + {turn}",
    ),
    Sample(
        "Recursion, cycles",
        "edge",
        "WITH RECURSIVE r(id) AS (SELECT 1 UNION SELECT b FROM r JOIN edge ON a = id) TABLE r",
        "DELETE FROM edge WHERE b = {rows} / 3 + {turn}",
    ),
    timed("now() - at", "now() - at < '7 days'"),
    timed("at + interval", "at + '1 hour' < date_trunc('day', now())"),
    timed("This month", "date_trunc('month', at) = date_trunc('month', now())"),
    Sample(
        "Join on OR",
        "title",
        """SELECT v.id, t.name FROM viewing v JOIN play p ON p.id = v.play
           LEFT JOIN title t ON t.id = v.title OR t.id = p.title""",
        "INSERT INTO title VALUES (1 + {turn} % 999, 'new')",
    ),
    Sample(
        "Spatial join",
        "zone",
        "SELECT p.id, z.id AS zone FROM spot p JOIN zone z ON st_intersects(z.geom, p.geom)",
        "UPDATE zone SET geom = st_translate(geom, 1, 1) WHERE id = 150 + {turn}",
    ),
    Sample(
        "Filter above a left join",
        "title",
        """SELECT p.id, v.id AS viewing, t.name FROM play p JOIN viewing v ON v.play = p.id
           LEFT JOIN title t ON t.id = v.title WHERE p.kind = 1""",
        """UPDATE play SET kind = 1 WHERE id = 2000 + {turn};
           UPDATE title SET name = 'x' WHERE id = 3000 + {turn}""",
    ),
    Sample(
        "IN, and a CTE read three times",
        "ev stock",
        """WITH s AS (SELECT usr, sum(amt) AS total FROM ev
                      WHERE usr IN (SELECT id FROM stock WHERE v > 10) GROUP BY usr)
           SELECT a.usr, a.total, b.total AS next, c.total AS before
           FROM s a JOIN s b ON b.usr = a.usr + 1 JOIN s c ON c.usr = a.usr - 1""",
        APPEND,
    ),
    Sample(
        "Window over a full join",
        "title",
        """SELECT p.id, t.name, count(*) OVER (PARTITION BY coalesce(p.title, t.id))
           FROM play p FULL JOIN title t ON t.id = p.title""",
        "UPDATE title SET name = 'x' WHERE id = 3000 + {turn}",
    ),
]

# Changes whose delta can be far dearer than the query.
AWKWARD = [
    Sample(
        "NOT IN of a row",
        "ab",
        "SELECT id FROM a WHERE (k, v) NOT IN (SELECT k, v FROM b)",
        "UPDATE b SET v = v + 1 WHERE id % 10 = {turn} % 10",
    ),
    Sample(
        "Join on = ANY",
        "ab",
        "SELECT a.id, b.v FROM a JOIN b ON b.id = ANY (a.tags)",
        "UPDATE b SET v = v + 1 WHERE id % 10 = {turn} % 10",
    ),
    Sample(
        "GROUP BY a tsvector",
        "ab",
        "SELECT words, sum(v) FROM a GROUP BY words",
        "UPDATE a SET v = v + 1 WHERE id % 50 = {turn} % 50",
    ),
    Sample(
        "Skewed self join",
        "ab",
        "SELECT x.id, y.v FROM a x JOIN a y ON x.g = y.g AND x.id = y.id + 2",
        "UPDATE a SET v = v + 1 WHERE id % 50 = {turn} * 2 % 50",
    ),
    Sample(
        "LATERAL with LIMIT 1",
        "ab",
        """SELECT a.id, top.v
           FROM a, LATERAL (SELECT v FROM b WHERE b.k = a.k ORDER BY v DESC LIMIT 1) top""",
        "UPDATE b SET v = v - 1 WHERE id <= 400",
    ),
    Sample(
        "Every dimension row",
        "ab",
        "SELECT kind, sum(v) FROM fact JOIN dim ON dim.id = fact.dim GROUP BY kind",
        "UPDATE dim SET kind = kind + 1",
    ),
]
