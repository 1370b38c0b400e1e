"""Query rewrite: what it saves the queries of a dashboard, and what it costs all others."""

import statistics

from cluster import Connection, value
from measure import Contest, Run, figure, timed
from rewriting import answer, as_written, offer, views_read

SCHEMA = """
CREATE TABLE store (id int PRIMARY KEY, city text NOT NULL, region text NOT NULL);
CREATE TABLE product (id int PRIMARY KEY, brand text NOT NULL, category text NOT NULL);
CREATE TABLE customer (id int PRIMARY KEY, segment text NOT NULL, country text NOT NULL);
CREATE TABLE fact (id int, store int NOT NULL, product int NOT NULL, customer int NOT NULL,
                   at timestamptz NOT NULL, units int NOT NULL, amount numeric(10, 2));
INSERT INTO store SELECT g, 'city ' || g % 50, 'region ' || g % 10 FROM generate_series(1, 200) g;
INSERT INTO product
SELECT g, 'brand ' || g % 100, 'category ' || g % 20 FROM generate_series(1, 2000) g;
INSERT INTO customer
SELECT g, 'segment ' || g % 5, 'country ' || g % 23 FROM generate_series(1, 20000) g;
SELECT setseed(0.5)"""
KEYS = """ALTER TABLE fact ADD PRIMARY KEY (id), ADD FOREIGN KEY (store) REFERENCES store,
          ADD FOREIGN KEY (product) REFERENCES product,
          ADD FOREIGN KEY (customer) REFERENCES customer;
          CREATE INDEX ON fact (store); CREATE INDEX ON fact (product);
          CREATE INDEX ON fact (customer); CREATE INDEX ON fact (at)"""
FACTS = """INSERT INTO fact
           SELECT g, 1 + random() * 199, 1 + random() * 1999, 1 + random() * 19999,
                  timestamptz '2023-01-01' + random() * interval '730 days', 1 + random() * 9,
                  random() * 500
           FROM generate_series({}, {}) g"""

STORES = "fact f JOIN store s ON s.id = f.store"
PRODUCTS = "fact f JOIN product p ON p.id = f.product"
CUSTOMERS = "fact f JOIN customer c ON c.id = f.customer"
MONTH = "date_trunc('month', at)"
MEASURES = """count(*) AS sales, sum(units) AS units, sum(amount) AS amount,
              count(amount) AS priced, max(amount) AS largest"""
VIEWS = {
    "by_day": f"SELECT at::date AS day, region, {MEASURES} FROM {STORES} GROUP BY 1, 2",
    "by_brand": f"SELECT {MONTH} AS month, category, brand, {MEASURES} FROM {PRODUCTS} GROUP BY 1, 2, 3",
    "by_market": f"""SELECT f.store, segment, country, {MEASURES} FROM {CUSTOMERS}
                     GROUP BY 1, 2, 3""",
}
QUERIES = [
    "SELECT count(*), sum(amount), avg(amount) FROM fact",
    f"SELECT {MONTH}, sum(amount) FROM fact GROUP BY 1 ORDER BY 1",
    "SELECT at::date, count(*) FROM fact WHERE at >= '2024-10-01' GROUP BY 1 ORDER BY 1",
    "SELECT extract(dow FROM at), avg(units) FROM fact GROUP BY 1",
    f"SELECT region, sum(amount) FROM {STORES} GROUP BY 1 ORDER BY 2 DESC",
    f"""SELECT region, date_trunc('quarter', at), sum(units) FROM {STORES}
        WHERE at >= '2024-01-01' AND at < '2025-01-01' GROUP BY 1, 2""",
    """SELECT date_trunc('week', at), max(amount) FROM store, fact
       WHERE fact.store = store.id AND region IN ('region 1', 'region 2') GROUP BY 1""",
    f"SELECT region, extract(year FROM at), sum(amount) FROM {STORES} GROUP BY ROLLUP (1, 2)",
    f"SELECT category, sum(amount), avg(amount) FROM {PRODUCTS} GROUP BY 1",
    f"SELECT brand, sum(units) FROM {PRODUCTS} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    f"SELECT category, count(DISTINCT brand) FROM {PRODUCTS} GROUP BY 1",
    f"SELECT {MONTH}, sum(amount) FROM {PRODUCTS} WHERE category = 'category 3' GROUP BY 1",
    f"SELECT brand FROM {PRODUCTS} GROUP BY 1 HAVING avg(amount) > 250",
    f"""SELECT category, 100 * sum(amount) / sum(sum(amount)) OVER () FROM {PRODUCTS}
        WHERE at >= '2024-07-01' GROUP BY 1""",
    f"""WITH monthly AS (SELECT {MONTH} AS month, sum(amount) AS amount FROM fact GROUP BY 1)
        SELECT month, amount - lag(amount) OVER (ORDER BY month) FROM monthly""",
    f"SELECT segment, count(*), avg(amount) FROM {CUSTOMERS} GROUP BY 1",
    f"""SELECT country, sum(amount) FILTER (WHERE segment = 'segment 1') FROM {CUSTOMERS}
        GROUP BY 1""",
    f"SELECT city, sum(amount) FROM {STORES} GROUP BY 1",
    f"""SELECT region, segment, sum(units) FROM {CUSTOMERS} JOIN store s ON s.id = f.store
        WHERE country = 'country 7' GROUP BY 1, 2""",
    """SELECT s.id, city, sales FROM store s
       JOIN (SELECT store, count(*) AS sales FROM fact GROUP BY 1) t ON t.store = s.id
       ORDER BY sales DESC, 1 LIMIT 5""",
]


def make_star(run: Run, facts: int) -> Connection:
    db = run.cluster.create_database("bench")
    db.execute(f"{SCHEMA}; {FACTS.format(1, facts)}; {KEYS}; CREATE TABLE other (n int)")
    db.execute("SET client_min_messages = warning")
    db.execute("VACUUM ANALYZE")
    return db


def dashboard(run: Run) -> None:
    """20 queries of a star schema, answered from three views"""
    facts = run.size(2_000_000, 200_000)
    db = make_star(run, facts)
    for view, query in VIEWS.items():
        offer(db, view, query)
    db.execute("VACUUM ANALYZE")
    db.execute(FACTS.format(facts + 1, facts + 600))
    db.execute(
        "UPDATE fact SET units = units + 1 WHERE id <= 150; DELETE FROM fact WHERE id BETWEEN 201 AND 300"
    )
    plain = run.cluster.connect("bench")
    plain.execute("SET protonbase.query_rewrite = off")

    quiet: list[tuple[float, float]] = []
    busy: list[tuple[float, float]] = []
    rewritten = 0
    for query in QUERIES:
        rewritten += bool(views_read(db, query))
        assert answer(db, query) == as_written(db, query), query
        contest = Contest()
        contest["as written"] = [timed(plain, query) for _ in range(2)]
        for _ in range(run.repeats):
            # After any commit, the pending changes must be worked out anew.
            plain.execute("INSERT INTO other VALUES (1)")
            contest["busy"].append(timed(db, query))
            db.execute(query)
            contest["quiet"].append(timed(db, query))
        for name, times in ("quiet", quiet), ("busy", busy):
            times.append((statistics.median(contest[name]), min(contest["as written"])))

    for case, times in ("a commit before each", busy), ("no commit between them", quiet):
        ours, theirs = (statistics.geometric_mean(column) for column in zip(*times, strict=True))
        met = rewritten == len(QUERIES) and theirs >= 30 * ours
        run.report.row(
            f"{len(QUERIES)} dashboard queries, 1,000 changes pending, {case}",
            f"{figure(ours)} ms, {rewritten} rewritten",
            f"as written, {figure(theirs)} ms",
            f"{figure(theirs / ours)} times as fast",
            run.report.verdict("all rewritten, at least 30", met),
        )


UNMATCHED = f"""SELECT city, category, sum(amount) FROM {STORES} JOIN product p ON p.id = f.product
                WHERE units > 5 GROUP BY 1, 2"""
PLANNER = """CREATE FUNCTION planning_time(query text) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE plan json; times float8[];
BEGIN
    FOR i IN 1..200 LOOP
        EXECUTE 'EXPLAIN (SUMMARY, FORMAT JSON) ' || query INTO plan;
        times := times || (plan->0->>'Planning Time')::float8;
    END LOOP;
    RETURN (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY t) FROM unnest(times) t);
END$$"""


def near_miss(number: int) -> str:
    """A view on the tables of UNMATCHED that lacks a column, or rows, or groups."""
    join = f"{STORES} JOIN product p ON p.id = f.product"
    return [
        f"SELECT region, sum(amount + {number}) FROM {STORES} GROUP BY 1",
        f"SELECT city, category, units, sum(amount) FROM {join} WHERE units > {6 + number} GROUP BY 1, 2, 3",
        f"SELECT city, category, sum(units * {number}) AS u, sum(amount) FROM {join} GROUP BY 1, 2",
        f"SELECT city, category, units, max(amount + {number}) FROM {join} GROUP BY 1, 2, 3",
    ][number % 4]


def planning(run: Run) -> None:
    """planning a query that none of 1,000 views with query_rewrite matches"""
    count = run.size(1000, 100)
    db = make_star(run, 20_000)
    db.execute(PLANNER)
    db.close()
    sessions = {}
    for name, misses in ("none", None), ("elsewhere", 0), ("near", 20):
        db = run.cluster.create_database(name, extension=False, template="bench")
        db.execute("SET client_min_messages = warning")
        for number in range(0 if misses is None else count):
            db.execute(f"CREATE TABLE IF NOT EXISTS t{number // 10} (a int, b int)")
            elsewhere = f"SELECT a, sum(b + {number}) FROM t{number // 10} GROUP BY 1"
            offer(db, f"v{number}", near_miss(number) if number < (misses or 0) else elsewhere)
        db.execute("VACUUM ANALYZE")
        assert not views_read(db, UNMATCHED, "COSTS")
        sessions[name] = run.cluster.connect(name)

    contest = Contest()
    for turn in contest.turns(3 * run.repeats):
        for name in reversed(sessions) if turn % 2 else sessions:
            contest[name].append(value(sessions[name], "SELECT planning_time(%s)", [UNMATCHED]))
    case = f"Planning a query that none of {count:,} views matches"
    run.report.compare(case, contest["elsewhere"], "no views", contest["none"], at_most=1.05)
    near, none = (statistics.median(contest[name]) for name in ("near", "none"))
    run.report.row(
        f"{case}, with 20 on its tables",
        f"{figure(near)} ms",
        f"no views, {figure(none)} ms",
        f"{figure(near - none)} ms more",
        run.report.verdict("at most 0.2 ms more", near - none <= 0.2),
    )
