-- Under protonbase.as_of, unchanged queries read the past and nothing writes.
CREATE TABLE stock (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED) USING protonbase;
CREATE TABLE untracked (n serial) USING heap;
CREATE VIEW total AS SELECT sum(n) FROM stock;
CREATE MATERIALIZED VIEW frozen AS TABLE stock;
CREATE FUNCTION inlined() RETURNS SETOF stock STABLE LANGUAGE sql AS 'TABLE stock';
CREATE FUNCTION cached() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (TABLE total); END';
INSERT INTO stock VALUES (1, 10), (2, 20);
SELECT now() AS t1 \gset
UPDATE stock SET n = n + 1;
SELECT now() AS t2 \gset
DELETE FROM stock WHERE id = 2;

PREPARE sums AS SELECT (TABLE total) AS view, (SELECT sum(n) FROM inlined()) AS inlined, cached(),
	(WITH s AS (TABLE stock UNION ALL TABLE stock) SELECT sum(n) / 2 FROM s) AS cte;
EXECUTE sums;
SET protonbase.as_of = :'t1';
EXECUTE sums;
SELECT s, later.n FROM stock s JOIN protonbase.as_of(NULL::stock, :'t2') later USING (id) ORDER BY id;
COPY stock TO STDOUT;
COPY stock (n) TO STDOUT;
SELECT relname FROM pg_class WHERE oid = 'stock'::regclass;
SET protonbase.as_of = :'t2';
EXECUTE sums;

-- What is refused
\set VERBOSITY terse
INSERT INTO stock VALUES (3, 3);
WITH gone AS (DELETE FROM stock RETURNING *) TABLE gone;
SELECT FROM stock FOR UPDATE;
TRUNCATE stock;
REFRESH MATERIALIZED VIEW frozen;
EXPLAIN ANALYZE CREATE TABLE copied AS TABLE stock;
SELECT nextval('untracked_n_seq');
DO $$ DECLARE n int := nextval('untracked_n_seq'); BEGIN END $$;
TABLE untracked;
SELECT ctid FROM stock;
SELECT FROM stock TABLESAMPLE system (50);
RESET protonbase.as_of;
EXECUTE sums;

-- A transaction in the past, as BEGIN FOR SYSTEM_TIME AS OF starts it
BEGIN READ ONLY;
CALL protonbase.set_local_as_of(:'t1'::timestamptz);
TABLE total;
COMMIT;
TABLE total;

-- A transaction can look back and then write
BEGIN;
SET LOCAL protonbase.as_of = :'t1';
DECLARE past CURSOR FOR TABLE total;
RESET protonbase.as_of;
UPDATE stock SET n = 0;
FETCH past;
COMMIT;

-- A relative instant is fixed when it is set
SET protonbase.as_of = '-0s';
SELECT current_setting('protonbase.as_of')::timestamptz < now() AS fixed;
RESET protonbase.as_of;

\set VERBOSITY sqlstate
SET protonbase.as_of = '3000-01-01';
SET protonbase.as_of = 'soon';
CALL protonbase.set_local_as_of(NULL);

DROP VIEW total;
DROP MATERIALIZED VIEW frozen;
DROP FUNCTION inlined, cached;
DROP TABLE stock, untracked;
