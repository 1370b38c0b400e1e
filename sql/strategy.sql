-- Each refresh chooses between a delta and recomputing, by the size of its own change.
CREATE TABLE t (id int PRIMARY KEY, n int, unread int);
INSERT INTO t SELECT i, i FROM generate_series(1, 1000) i;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS SELECT id, n * 2 AS twice FROM t;

REFRESH MATERIALIZED VIEW v;
UPDATE t SET n = n + 1;
REFRESH MATERIALIZED VIEW v;
INSERT INTO t SELECT i, i FROM generate_series(1001, 5000) i;
ANALYZE t;
SET protonbase.refresh_strategy = incremental;
REFRESH MATERIALIZED VIEW v;
RESET protonbase.refresh_strategy;
UPDATE t SET unread = 1;
REFRESH MATERIALIZED VIEW v;
VACUUM FULL ANALYZE t;
UPDATE t SET n = n + 1;
REFRESH MATERIALIZED VIEW v;
UPDATE t SET n = 0 WHERE id = 5;
REFRESH MATERIALIZED VIEW v;
SET protonbase.refresh_strategy = full;
REFRESH MATERIALIZED VIEW v;
RESET protonbase.refresh_strategy;

SELECT action, reason, rows_inserted, rows_deleted FROM protonbase.refresh_history;
SELECT * FROM protonbase.verify('v');

-- The same change is worth a delta under a costly query, and not under a cheap one.
CREATE TABLE kind AS SELECT generate_series(0, 99) AS id, 0 AS hits;
ALTER TABLE kind ADD PRIMARY KEY (id);
CREATE TABLE big AS SELECT i AS id, i % 100 AS kind, 0 AS n FROM generate_series(1, 20000) i;
ALTER TABLE big ADD PRIMARY KEY (id);
CREATE INDEX ON big (kind);
CREATE MATERIALIZED VIEW cheap WITH (refresh_mode = incremental) AS SELECT sum(n) FROM big;
CREATE MATERIALIZED VIEW costly WITH (refresh_mode = incremental) AS
    SELECT big.id, n, a.hits + b.hits + c.hits AS hits
    FROM big JOIN kind a ON a.id = kind JOIN kind b ON b.id = kind JOIN kind c ON c.id = kind;
ANALYZE big, kind, costly;
UPDATE big SET n = 1 WHERE id % 5 = 0;
SELECT protonbase.refresh('cheap'), protonbase.refresh('costly');

-- Many updates of one row are one change.
DO $$ BEGIN FOR i IN 1..5000 LOOP UPDATE kind SET hits = i WHERE id = 7; END LOOP; END $$;
REFRESH MATERIALIZED VIEW costly;

-- Reading stops as soon as recomputing is seen to be cheaper.
UPDATE big SET n = 2;
REFRESH MATERIALIZED VIEW cheap;
SELECT view_name, action, changes_read < 20000 AS read_little, rows_inserted
FROM protonbase.refresh_history WHERE view_name <> 'v'::regclass AND changes_read > 0;
DROP TABLE big, kind CASCADE;

-- An operator that had to recompute the whole query says so.
CREATE MATERIALIZED VIEW ranks WITH (refresh_mode = incremental) AS
    SELECT id, sum(id) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
                             EXCLUDE CURRENT ROW) FROM t WHERE id > 4900;
DELETE FROM t WHERE id = 5000;
REFRESH MATERIALIZED VIEW ranks;
SELECT action, reason, rows_inserted, rows_deleted FROM protonbase.refresh_history
ORDER BY refresh_id DESC LIMIT 1;

-- With too little memory to hash a change, the old rows come from a sort.
SET client_min_messages = warning;
CREATE MATERIALIZED VIEW pairs WITH (refresh_mode = incremental) AS
    SELECT a.n, b.n AS m FROM t a JOIN t b ON b.id = a.n;
UPDATE t SET n = n % 4000 + 1;
SET maintenance_work_mem = '1MB';
SET work_mem = '64kB';
SET protonbase.refresh_strategy = incremental;
REFRESH MATERIALIZED VIEW pairs;
SELECT action FROM protonbase.refresh_history ORDER BY refresh_id DESC LIMIT 1;
SELECT count(*), (SELECT count(*) FROM protonbase.verify('pairs')) AS wrong FROM pairs;

DROP TABLE t CASCADE;
