-- Results match the server's to the digit, as values come and go.
CREATE TABLE t (g numeric, x numeric, i int, span interval, f float8);
CREATE VIEW query AS
    SELECT g, count(*), count(DISTINCT i) AS kinds, sum(x), avg(x), stddev(x), var_pop(i),
           min(x), avg(span) AS span, bool_and(i > 1) FILTER (WHERE x > 0)
    FROM t GROUP BY g;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS TABLE query;
CREATE MATERIALIZED VIEW total WITH (refresh_mode = incremental) AS
    SELECT count(*), sum(i), max(i) FROM t;
CREATE PROCEDURE step(change text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE change;
    REFRESH MATERIALIZED VIEW v;
    REFRESH MATERIALIZED VIEW total;
    ASSERT (SELECT array_agg(v::text ORDER BY g) FROM v)
        IS NOT DISTINCT FROM (SELECT array_agg(q::text ORDER BY g) FROM query q);
END $$;

CALL step($$INSERT INTO t VALUES (1.0, 1.5, 1, '1 day'), (1.0, 1234567.125, 2, '1 mon'), (NULL, 7, 2, NULL)$$);
SELECT * FROM v ORDER BY g;

-- The scale falls again when the row that raised it goes.
CALL step('INSERT INTO t VALUES (1.0, 0.000001, 3), (1.0, 2, 3)');
CALL step('DELETE FROM t WHERE scale(x) > 1');
SELECT * FROM v ORDER BY g;

-- NaN and the infinities can be taken back.
CALL step($$INSERT INTO t VALUES (1.0, 'Infinity'), (NULL, 'NaN')$$);
SELECT g, sum, avg, stddev FROM v ORDER BY g;
CALL step($$INSERT INTO t VALUES (1.0, '-Infinity')$$);
CALL step('DELETE FROM t WHERE i IS NULL');
SELECT g, sum, avg, stddev FROM v ORDER BY g;

-- The key is spelled as some row still spells it.
CALL step('INSERT INTO t VALUES (1.00, 5, 5)');
CALL step('DELETE FROM t WHERE scale(g) = 1');
SELECT g, count, min FROM v ORDER BY g;

-- Without GROUP BY there is a row even for no input.
CALL step('TRUNCATE t');
TABLE v;
TABLE total;
SELECT DISTINCT action FROM protonbase.refresh_history WHERE reason IS DISTINCT FROM 'the view was not populated';

-- Float sums are exact: 1e20 does not swallow the 1.
INSERT INTO t (g, f) VALUES (1, 1e20), (1, 1);
CREATE MATERIALIZED VIEW floats WITH (refresh_mode = incremental) AS SELECT g, sum(f) FROM t GROUP BY g;
DELETE FROM t WHERE f > 1;
REFRESH MATERIALIZED VIEW floats;
TABLE floats;

-- A key too long for any btree.
CREATE TABLE words AS SELECT string_agg(md5(i::text), '') AS word FROM generate_series(1, 1000) i;
CREATE MATERIALIZED VIEW counted WITH (refresh_mode = incremental) AS
    SELECT word, count(*) FROM words GROUP BY word;
INSERT INTO words TABLE words;
REFRESH MATERIALIZED VIEW counted;
SELECT length(word), count FROM counted;

SET client_min_messages = warning;
DROP PROCEDURE step;
DROP TABLE t, words CASCADE;
