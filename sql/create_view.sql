-- CREATE MATERIALIZED VIEW in each mode and form.
CREATE TABLE t (id int, n int);
INSERT INTO t VALUES (1, 10), (2, 20);

CREATE MATERIALIZED VIEW inc (a, b) WITH (refresh_mode = 'incremental') AS SELECT id, n FROM t;
CREATE MATERIALIZED VIEW aut WITH ("Refresh_Mode" = 'AUTO', fillfactor = 70) AS SELECT sum(n) FROM t;
CREATE MATERIALIZED VIEW ful WITH (refresh_mode = full) AS TABLE t WITH DATA;
CREATE MATERIALIZED VIEW later WITH (refresh_mode = incremental) AS TABLE t WITH NO DATA;
CREATE MATERIALIZED VIEW plain AS TABLE t;
CREATE MATERIALIZED VIEW no_columns WITH (refresh_mode = incremental) AS SELECT FROM t;
CREATE MATERIALIZED VIEW IF NOT EXISTS plain WITH (refresh_mode = auto) AS SELECT 1;
CREATE MATERIALIZED VIEW IF NOT EXISTS fresh WITH (refresh_mode = auto) AS SELECT 1 AS one;
CREATE MATERIALIZED VIEW inc WITH (refresh_mode = auto) AS SELECT 1;

-- They are ordinary materialized views, with the user's columns alone.
SELECT matviewname, ispopulated, reloptions, relnatts
FROM pg_matviews JOIN pg_class ON relname = matviewname ORDER BY 1;
SELECT * FROM inc ORDER BY a;
SELECT * FROM later;
DELETE FROM inc;

-- The command reports its rows, also from a plan that is cached.
DO $$
DECLARE
    rows int;
BEGIN
    FOR i IN 1..2 LOOP
        CREATE MATERIALIZED VIEW again WITH (refresh_mode = incremental) AS TABLE t;
        GET DIAGNOSTICS rows = ROW_COUNT;
        RAISE NOTICE '% rows, %', rows, (SELECT reloptions FROM pg_class WHERE relname = 'again');
        DROP MATERIALIZED VIEW again;
    END LOOP;
END $$;

INSERT INTO t VALUES (3, 30);
REFRESH MATERIALIZED VIEW inc;
REFRESH MATERIALIZED VIEW aut;
REFRESH MATERIALIZED VIEW ful;
REFRESH MATERIALIZED VIEW later;
REFRESH MATERIALIZED VIEW plain;
REFRESH MATERIALIZED VIEW no_columns;
SELECT view_name, action, reason, rows_inserted FROM protonbase.refresh_history;

-- Wrong options.
CREATE MATERIALIZED VIEW v WITH (refresh_mode = 'fast') AS TABLE t;
CREATE MATERIALIZED VIEW v WITH (refresh_mode) AS TABLE t;
CREATE MATERIALIZED VIEW v WITH (refresh_mod = auto) AS TABLE t;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto, refresh_mode = full) AS TABLE t;
CREATE MATERIALIZED VIEW v WITH (refresh_interval = '1 min') AS TABLE t;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto, refresh_interval = '1 ms') AS TABLE t;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto, refresh_interval = 'often') AS TABLE t;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto, refresh_on_commit = maybe) AS TABLE t;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto, history_retention = '-1 day') AS TABLE t;
\set VERBOSITY terse
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto, refresh_settings = 'role=x') AS TABLE t;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto, fillfactor = 1) AS TABLE t;
CREATE TABLE v WITH (refresh_mode = auto) AS TABLE t;
EXPLAIN (COSTS OFF) CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto) AS TABLE t;
EXPLAIN (ANALYZE) CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto) AS TABLE t;

BEGIN READ ONLY;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto) AS TABLE t;
ROLLBACK;
SELECT to_regclass('v');

SET client_min_messages = warning;
DROP MATERIALIZED VIEW fresh;
DROP TABLE t CASCADE;
