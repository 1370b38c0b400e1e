-- REFRESH MATERIALIZED VIEW in each of its forms.
CREATE TABLE t (id int, n int);
INSERT INTO t VALUES (1, 10), (2, 20);
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS SELECT id, sum(n) FROM t GROUP BY id;
CREATE MATERIALIZED VIEW whole WITH (refresh_mode = full) AS TABLE t;
CREATE MATERIALIZED VIEW above WITH (refresh_mode = incremental) AS SELECT sum(sum) FROM v;

-- CONCURRENTLY needs no unique index.  Rows that did not change are not rewritten.
SELECT (SELECT xmin FROM v WHERE id = 1) AS in_v, (SELECT xmin FROM whole WHERE id = 1) AS in_whole \gset
UPDATE t SET n = 21 WHERE id = 2;
REFRESH MATERIALIZED VIEW CONCURRENTLY v;
REFRESH MATERIALIZED VIEW CONCURRENTLY whole;
REFRESH MATERIALIZED VIEW v WITH DATA;
SELECT *, xmin = :'in_v' AS untouched FROM v ORDER BY id;
SELECT *, xmin = :'in_whole' AS untouched FROM whole ORDER BY id;

-- WITH NO DATA empties it, and a view above it does not carry on as if it had not.
\set VERBOSITY sqlstate
REFRESH MATERIALIZED VIEW CONCURRENTLY v WITH NO DATA;
\set VERBOSITY default
REFRESH MATERIALIZED VIEW v WITH NO DATA;
TABLE v;
REFRESH MATERIALIZED VIEW above;
REFRESH MATERIALIZED VIEW CONCURRENTLY v;
INSERT INTO t VALUES (3, 30);
REFRESH MATERIALIZED VIEW v;
REFRESH MATERIALIZED VIEW above;
TABLE above;

-- A refresh that is rolled back consumes nothing; one among its own writes takes each once.
INSERT INTO t VALUES (3, 1);
BEGIN;
REFRESH MATERIALIZED VIEW v;
ROLLBACK;
BEGIN;
INSERT INTO t VALUES (3, 2);
SAVEPOINT s;
INSERT INTO t VALUES (3, 1000);
REFRESH MATERIALIZED VIEW v;
ROLLBACK TO s;
REFRESH MATERIALIZED VIEW v;
INSERT INTO t VALUES (3, 4);
COMMIT;
REFRESH MATERIALIZED VIEW v;
SELECT * FROM v WHERE id = 3;

SET protonbase.refresh_strategy = full;
REFRESH MATERIALIZED VIEW v;
RESET protonbase.refresh_strategy;
SELECT action, reason, rows_inserted, rows_deleted FROM protonbase.refresh_history
WHERE view_name = 'v'::regclass;

-- The user's indexes are kept up, and their constraints hold.
CREATE UNIQUE INDEX one_sum ON v (sum);
INSERT INTO t VALUES (4, 10);
\set VERBOSITY terse
REFRESH MATERIALIZED VIEW v;
\set VERBOSITY default
UPDATE t SET n = 40 WHERE id = 4;
REFRESH MATERIALIZED VIEW v;
SET enable_seqscan = off;
SELECT id FROM v WHERE sum = 40;
RESET enable_seqscan;

-- An open cursor keeps its rows.
BEGIN;
DECLARE c CURSOR FOR SELECT * FROM v WHERE id = 4;
DELETE FROM t WHERE id = 4;
REFRESH MATERIALIZED VIEW v;
FETCH ALL c;
COMMIT;

-- The server's own checks.
REFRESH MATERIALIZED VIEW t;
REFRESH MATERIALIZED VIEW absent;
BEGIN READ ONLY;
REFRESH MATERIALIZED VIEW v;
ROLLBACK;

-- A trigger may refresh the view, on one of its inputs or on another table.
CREATE FUNCTION refresh_v() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN REFRESH MATERIALIZED VIEW v; RETURN NULL; END $$;
\set SHOW_CONTEXT never
CREATE TRIGGER at_once AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION refresh_v();
INSERT INTO t VALUES (5, 50);
DROP TRIGGER at_once ON t;
CREATE TABLE bell ();
CREATE TRIGGER ring AFTER INSERT ON bell EXECUTE FUNCTION refresh_v();
BEGIN;
INSERT INTO t VALUES (5, 50), (6, 60);
INSERT INTO bell DEFAULT VALUES;
COMMIT;
SELECT * FROM v ORDER BY id;

SET client_min_messages = warning;
DROP TABLE t, bell CASCADE;
DROP FUNCTION refresh_v;
