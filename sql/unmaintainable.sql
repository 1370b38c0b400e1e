-- What cannot be maintained is refused under "incremental" and recomputed under "auto".
CREATE TABLE t (n int);
INSERT INTO t VALUES (1);
CREATE UNLOGGED TABLE scratch (n int);
CREATE MATERIALIZED VIEW plain AS TABLE t;
CREATE SEQUENCE counter;
CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER nowhere FOREIGN DATA WRAPPER nowhere;
CREATE FOREIGN TABLE remote (n int) SERVER nowhere;
CREATE TABLE parted (n int) PARTITION BY LIST (n);
CREATE UNLOGGED TABLE part PARTITION OF parted DEFAULT;
CREATE FUNCTION peek() RETURNS bigint STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN count(*) FROM public.t; END';

CREATE FUNCTION refusal(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS ' || query;
    DROP MATERIALIZED VIEW v;
    RETURN 'accepted';
EXCEPTION WHEN feature_not_supported THEN
    RETURN substring(sqlerrm FROM ': (.*)');
END $$;

\pset format unaligned
SELECT query, refusal(query) FROM unnest(ARRAY[
    'TABLE scratch', 'TABLE plain', 'TABLE remote', 'TABLE parted', 
    'SELECT last_value FROM counter', 'SELECT relname FROM pg_class',
    'SELECT random() FROM t', 'SELECT peek() FROM t', 'SELECT current_user FROM t',
    'SELECT current_setting(''work_mem'') FROM t', 'SELECT ctid AS place FROM t',
    'SELECT n FROM t TABLESAMPLE system (50)', 'SELECT n FROM t LIMIT 1',
    'SELECT n FROM t FOR UPDATE']) query;
\pset format aligned

CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS TABLE scratch;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto) AS SELECT n, peek() FROM scratch;
INSERT INTO scratch VALUES (7);
REFRESH MATERIALIZED VIEW v;
INSERT INTO t VALUES (2);
REFRESH MATERIALIZED VIEW v;
TABLE v;
SELECT action, reason FROM protonbase.refresh_history;

SET client_min_messages = warning;
DROP TABLE t, scratch, parted CASCADE;
DROP SEQUENCE counter;
DROP FOREIGN DATA WRAPPER nowhere CASCADE;
DROP FUNCTION peek, refusal;
