-- ALTER MATERIALIZED VIEW ... SET and RESET.
CREATE TABLE t (id int, n int);
INSERT INTO t VALUES (1, 10);
CREATE MATERIALIZED VIEW v AS SELECT id, sum(n) FROM t GROUP BY id;
CREATE FUNCTION step(OUT options text[], OUT action text, OUT exact boolean, OUT captured boolean)
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO t VALUES (1, 1);
    REFRESH MATERIALIZED VIEW v;
    options := reloptions FROM pg_class WHERE oid = 'v'::regclass;
    action := h.action FROM protonbase.refresh_history h ORDER BY refresh_id DESC LIMIT 1;
    exact := (SELECT sum FROM v) = (SELECT sum(n) FROM t);
    captured := EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 't'::regclass);
END $$;

-- A stale plain view is converted: its first refresh recomputes.
INSERT INTO t VALUES (1, 5);
ALTER MATERIALIZED VIEW v SET (refresh_mode = 'Incremental');
SELECT * FROM step();
SELECT * FROM step();

-- The server's options and ours pass one another.
ALTER MATERIALIZED VIEW v SET (fillfactor = 80);
ALTER MATERIALIZED VIEW v SET (history_retention = '2h', toast.autovacuum_enabled = off), ALTER id SET STATISTICS 5;
SELECT * FROM step();
ALTER TABLE v RESET (fillfactor, history_retention), SET (refresh_mode = auto);
SELECT * FROM step();

-- A statement that fails changes nothing.
ALTER MATERIALIZED VIEW v SET (refresh_mode = full, fillfactor = 1);
ALTER MATERIALIZED VIEW v SET (refresh_mode = sometimes);
ALTER MATERIALIZED VIEW v RESET (refresh_mode = auto);
ALTER MATERIALIZED VIEW t SET (history_retention = '1h');
ALTER MATERIALIZED VIEW IF EXISTS absent SET (refresh_mode = auto);
BEGIN READ ONLY;
ALTER MATERIALIZED VIEW v SET (refresh_mode = full);
ROLLBACK;
BEGIN;
ALTER MATERIALIZED VIEW v RESET (refresh_mode);
ROLLBACK;
SELECT * FROM step();

ALTER MATERIALIZED VIEW v SET (refresh_mode = full);
SELECT * FROM step();
ALTER MATERIALIZED VIEW v SET (refresh_mode = incremental, history_retention = '1h');
SELECT * FROM step();
SELECT * FROM step();

-- Without a mode it is PostgreSQL's again, and a view above it has to recompute.
CREATE MATERIALIZED VIEW above WITH (refresh_mode = incremental) AS TABLE v;
ALTER MATERIALIZED VIEW v RESET (refresh_mode);
SELECT * FROM step();
SELECT indexname FROM pg_indexes WHERE tablename = 'v';
REFRESH MATERIALIZED VIEW above;
SELECT action, reason, (SELECT sum FROM v) = (SELECT sum FROM above) AS exact
FROM protonbase.refresh_history ORDER BY refresh_id DESC LIMIT 1;

CREATE MATERIALIZED VIEW dice AS SELECT random() FROM t;
ALTER MATERIALIZED VIEW dice SET (refresh_mode = incremental);
ALTER MATERIALIZED VIEW dice SET (refresh_mode = auto);
ALTER MATERIALIZED VIEW dice SET (refresh_mode = incremental);

SET client_min_messages = warning;
DROP TABLE t CASCADE;
DROP FUNCTION step;
