-- A table USING protonbase does all that heap does, with no triggers or extra columns.
SET default_table_access_method = protonbase;
CREATE TABLE t (id int PRIMARY KEY, span int4range, tags int[], body text,
                EXCLUDE USING gist (span WITH &&));
INSERT INTO t SELECT i, int4range(i, i + 1), ARRAY[i % 7], 'row ' || i FROM generate_series(1, 2000) i;
UPDATE t SET body = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 999) i) WHERE id = 1;
SELECT clock_timestamp() AS loaded \gset
SELECT relhastriggers, relnatts FROM pg_class WHERE oid = 't'::regclass;
SELECT capture, history_retention FROM protonbase.tables;

-- Every kind of index, and of build
CREATE INDEX ON t USING hash (body);
CREATE INDEX ON t USING gin (tags);
CREATE INDEX ON t USING spgist (span);
CREATE INDEX t_brin ON t USING brin (id) WITH (pages_per_range = 1);
CREATE INDEX CONCURRENTLY ON t ((id % 10));
REINDEX INDEX CONCURRENTLY t_pkey;
ALTER TABLE t SET (parallel_workers = 2);
CREATE INDEX ON t (length(body));
INSERT INTO t (id) SELECT generate_series(2001, 3000);
SELECT brin_summarize_new_values('t_brin') > 0 AS summarized;

-- A build that fails, or during which the table's cache entry is rebuilt, leaves capture on.
\set SHOW_CONTEXT never \\ -- The leader or a parallel worker may meet the row.
CREATE INDEX ON t ((1 / (id - 500)));
CREATE FUNCTION invalidate() RETURNS void LANGUAGE sql AS 'GRANT SELECT ON public.t TO PUBLIC';
CREATE FUNCTION disturb(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS
$$ BEGIN IF id = 5 THEN PERFORM public.invalidate(); END IF; RETURN id; END $$;
CREATE INDEX disturbed ON t (disturb(id));
DROP INDEX disturbed;
DELETE FROM t WHERE id <= 100;

SET enable_seqscan = off;
SELECT count(*) FROM t WHERE tags @> '{3}' AND id % 10 = 1;
RESET enable_seqscan;

-- Rewrites are not changes.
CLUSTER t USING t_pkey;
VACUUM FULL t;
SELECT count(*), max(length(body)) FROM protonbase.as_of(NULL::t, :'loaded');
SELECT count(*) FROM t TABLESAMPLE SYSTEM (100);

-- What cannot have a log still works.
CREATE TEMPORARY TABLE scratch AS TABLE t;
CREATE UNLOGGED TABLE fleeting AS TABLE t;
CREATE MATERIALIZED VIEW plain AS SELECT id FROM t;
TRUNCATE scratch, fleeting;
REFRESH MATERIALIZED VIEW plain;
SELECT table_name FROM protonbase.tables;

DROP TABLE t, scratch, fleeting CASCADE;
DROP FUNCTION disturb, invalidate;
