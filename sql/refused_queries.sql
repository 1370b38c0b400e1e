-- What cannot be maintained is refused by name, with SQLSTATE 0A000.
CREATE TABLE t (id int, n int, at timestamptz);
CREATE FUNCTION lookup(int) RETURNS bigint STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN count(*) FROM public.t; END';
CREATE FUNCTION refusal(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS ' || query;
    RETURN 'ACCEPTED';
EXCEPTION WHEN feature_not_supported THEN
    RETURN split_part(SQLERRM, 'incrementally: ', 2);
END $$;

SELECT refusal(query) FROM unnest(ARRAY[
    'SELECT random() FROM t',
    'SELECT id FROM t WHERE EXISTS (SELECT WHERE clock_timestamp() > at)',
    'SELECT lookup(id) FROM t',
    'SELECT current_setting(''work_mem'') FROM t',
    'SELECT current_user FROM t',
    'SELECT ctid AS place FROM t',
    'SELECT id FROM t TABLESAMPLE system (5)',
    'SELECT id FROM t LIMIT 5',
    'SELECT row_number() OVER () FROM (SELECT FROM t ORDER BY n) s',
    'SELECT count(*) FROM t GROUP BY CUBE (id, n, at, id + 1, id + 2, id + 3, id + 4, id + 5, id + 6)',
    'SELECT relname FROM pg_class'
]) query;

CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS SELECT random() FROM t;

-- Under auto it is recomputed, and the history says why.
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto) AS SELECT lookup(1);
INSERT INTO t VALUES (1);
REFRESH MATERIALIZED VIEW v;
TABLE v;
SELECT action, reason FROM protonbase.refresh_history;

SET client_min_messages = warning;
DROP FUNCTION lookup, refusal CASCADE;
DROP TABLE t CASCADE;
