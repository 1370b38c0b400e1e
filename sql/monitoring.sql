-- protonbase.views: how far each view is behind, what it costs, and who may know.
SET client_min_messages = warning;
CREATE TABLE t (id int PRIMARY KEY, n int);
CREATE MATERIALIZED VIEW up WITH (refresh_mode = incremental) AS SELECT id, 10 / n AS n FROM t;
CREATE MATERIALIZED VIEW down WITH (refresh_mode = incremental, refresh_interval = '2 days') AS
  SELECT sum(n) FROM up;
CREATE MATERIALIZED VIEW whole WITH (refresh_mode = full) AS SELECT count(*) FROM t;
CREATE MATERIALIZED VIEW empty WITH (refresh_mode = auto) AS SELECT * FROM t WITH NO DATA;
SELECT view_name, refresh_mode, refresh_interval, pending_changes, staleness = '0' AS fresh,
       data_as_of <= now() AS dated, last_duration > '0' AS timed,
       state_bytes > 0 AS has_state, log_bytes > 0 AS has_log
FROM protonbase.views ORDER BY 1;

-- Staleness counts from the commit of the oldest change that a view lacks.
SELECT pg_sleep(0.2);
SELECT clock_timestamp() AS before \gset
INSERT INTO t VALUES (1, 1), (2, 2);
SELECT clock_timestamp() AS after \gset
SELECT pg_sleep(0.2);
UPDATE t SET n = 5 WHERE id = 1;
PREPARE lag AS
  SELECT view_name, pending_changes, staleness = '0' AS fresh,
         staleness BETWEEN now() - :'after' AND clock_timestamp() - :'before' AS since_the_insert
  FROM protonbase.views WHERE view_name IN ('up'::regclass, 'down'::regclass) ORDER BY 1;
EXECUTE lag;

-- A change is no younger for having moved one view down.
REFRESH MATERIALIZED VIEW up;
EXECUTE lag;
REFRESH MATERIALIZED VIEW down;
EXECUTE lag;

-- Refreshes, verify() and EXPLAIN do not count as reading a view.
SELECT * FROM protonbase.verify('down');
DO 'BEGIN EXECUTE ''EXPLAIN SELECT * FROM up''; END';
SELECT * FROM down;
SELECT view_name, last_read_at > :'after' AS was_read FROM protonbase.views ORDER BY 1;

-- An error can quote a table's rows, so readers of the view do not see it.
INSERT INTO t VALUES (3, 0);
\set VERBOSITY terse
REFRESH MATERIALIZED VIEW up;
\set VERBOSITY default
CREATE ROLE regress_watcher;
GRANT SELECT ON up TO regress_watcher;
SET ROLE regress_watcher;
SELECT view_name, pending_changes, last_error FROM protonbase.views;
SET ROLE pg_monitor;
SELECT view_name, pending_changes, last_error FROM protonbase.views ORDER BY 1;
RESET ROLE;

DROP TABLE t CASCADE;
DROP ROLE regress_watcher;
