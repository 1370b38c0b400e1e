-- Queries that the property tester does not generate.  Each call makes a view of one,
-- changes its tables in three steps, and compares the view with the query after each.
SET client_min_messages = warning;
\pset tuples_only on
\pset format unaligned

CREATE TABLE item (id int PRIMARY KEY, grp int, n int, flag boolean, share float8,
                   doc json, due timestamptz);
CREATE TABLE note (id int, grp int, n int, due timestamptz);
CREATE TABLE edge (src int, dst int);

CREATE PROCEDURE fill(low int, high int) LANGUAGE sql AS $$
    INSERT INTO item
    SELECT i, nullif(i % 4, 3), i % 5, i % 2 = 0, i % 4 / 4.0,
           json_build_object('share', i % 3 / 4.0), now() + (i - 8) * interval '1 day'
    FROM generate_series(low, high) i;
    INSERT INTO note
    SELECT i, nullif(i % 5, 2), i % 3, now() + (i - 8) * interval '1 day'
    FROM generate_series(low, high) i;
    INSERT INTO edge SELECT i % 7, (i * 3 + 1) % 9 FROM generate_series(low, high, 2) i;
$$;

-- Refreshes the view v.
CREATE FUNCTION refresh_and_compare() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    same boolean;
    cause text;
BEGIN
    REFRESH MATERIALIZED VIEW v;
    EXECUTE format('SELECT ARRAY(SELECT v::text FROM v ORDER BY 1)
                         = ARRAY(SELECT q::text FROM (%s) q ORDER BY 1)',
                   rtrim(pg_get_viewdef('v'), ';')) INTO same;
    SELECT reason INTO cause FROM protonbase.refresh_history ORDER BY refresh_id DESC;
    RETURN CASE WHEN NOT same THEN 'WRONG'
                WHEN cause NOT LIKE 'recomputed whole by%' THEN 'exact: ' || cause
                ELSE 'exact' END;
END $$;

CREATE PROCEDURE try(query text, INOUT outcome text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    change text;
BEGIN
    TRUNCATE item, note, edge;
    CALL fill(1, 10);
    EXECUTE 'CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS ' || query;
    FOREACH change IN ARRAY ARRAY[
        'CALL fill(11, 14)',
        'UPDATE item SET grp = grp + 1, n = n + 1, share = share / 2 WHERE id % 3 = 1',
        'DELETE FROM item WHERE id IN (2, 5); DELETE FROM note WHERE id % 3 = 0;
         DELETE FROM edge WHERE src = 3']
    LOOP
        COMMIT;
        EXECUTE change;
        outcome := concat_ws(', ', outcome, refresh_and_compare());
    END LOOP;
    DROP MATERIALIZED VIEW v;
END $$;

-- A FILTER that is a grouping key or a constant, beside a DISTINCT aggregate.
CALL try('SELECT flag, count(*) FILTER (WHERE flag) AS a, count(DISTINCT n) AS b
          FROM item GROUP BY flag');
CALL try('SELECT count(*) FILTER (WHERE true) AS a, count(DISTINCT n) AS b FROM item');

-- DISTINCT over several columns.
CALL try('SELECT grp, count(DISTINCT (n, flag)) FROM item GROUP BY grp');

-- Direct arguments that depend on the grouped primary key, sortable or not.
CALL try('SELECT i.id, percentile_disc(share) WITHIN GROUP (ORDER BY note.n)
          FROM item i JOIN note USING (grp) GROUP BY i.id');
CALL try($$SELECT i.id, percentile_disc((doc ->> 'share')::float8)
                        WITHIN GROUP (ORDER BY note.n)
           FROM item i JOIN note USING (grp) GROUP BY i.id$$);

-- The whole row of a subquery: under operators that keep state, padded, and ordered.
CALL try('SELECT i.id, to_jsonb(x) FROM item i LEFT JOIN LATERAL
          (SELECT id, n FROM note WHERE grp = i.grp ORDER BY id LIMIT 1) x ON true');
CALL try('SELECT to_jsonb(x), rank() OVER (PARTITION BY grp ORDER BY id)
          FROM (SELECT id, grp FROM item) x');
CALL try('SELECT i.id, to_jsonb(x) AS a, (SELECT to_jsonb(x)) AS b
          FROM item i LEFT JOIN (SELECT grp FROM note) x ON coalesce(x.grp, 9) = i.id');
CALL try('SELECT json_agg(x) FROM (SELECT n FROM item ORDER BY id DESC) x');
CALL try('SELECT id, (SELECT json_agg(x)
                      FROM (SELECT n FROM note WHERE grp = i.grp ORDER BY id DESC) x)
          FROM item i');

-- SEARCH and CYCLE.
CALL try('WITH RECURSIVE r (node) AS
              (SELECT 1 UNION ALL SELECT dst FROM edge JOIN r ON src = node)
              CYCLE node SET looped USING path
          SELECT node, looped FROM r');
CALL try('WITH RECURSIVE r (node) AS
              (SELECT 1 UNION ALL SELECT dst FROM edge JOIN r ON src = node AND dst > src)
              SEARCH DEPTH FIRST BY node SET place
          SELECT node FROM r ORDER BY place');

-- A step that reads the working table twice, and one that joins it under LATERAL.
CALL try('WITH RECURSIVE r (node) AS
              (SELECT 1 UNION (WITH w AS (TABLE r)
                               SELECT dst FROM edge, w WHERE src = node UNION
                               SELECT src FROM edge, w WHERE dst = node))
          TABLE r');
CALL try('WITH RECURSIVE r (node) AS
              (SELECT 1 UNION
               SELECT dst FROM edge, (r JOIN abs(src) x (node) USING (node)))
          TABLE r');

-- The clock in the test of a subquery, as a subquery, and under IS DISTINCT FROM.
CALL try('SELECT id FROM item i
          WHERE now() > ALL (SELECT due FROM note WHERE grp = i.grp)');
CALL try('SELECT id FROM item WHERE now() > ANY (SELECT due FROM note)');
CALL try('SELECT id FROM item WHERE due > (SELECT now())');
CALL try('SELECT id FROM item WHERE due::date IS DISTINCT FROM current_date');

-- A default argument is part of the query.
CREATE FUNCTION is_past(due timestamptz, today timestamptz DEFAULT now())
    RETURNS boolean IMMUTABLE RETURN due < today;
CREATE FUNCTION shaken(n int, noise float8 DEFAULT random())
    RETURNS float8 IMMUTABLE RETURN n + noise;
CALL try('SELECT id FROM item WHERE is_past(due)');
\set VERBOSITY terse
CALL try('SELECT shaken(n) FROM item');
CALL try('SELECT shaken(n, 0.5) FROM item');

-- EXISTS that ignores the outer row.
CALL try('SELECT id FROM item WHERE EXISTS (SELECT FROM note WHERE id = 12)');

-- Replacing the function behind an aggregate changes the query.
CREATE FUNCTION step(a int, b int) RETURNS int IMMUTABLE STRICT RETURN a + b;
CREATE AGGREGATE total(int) (sfunc = step, stype = int);
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS
    SELECT grp, total(n) FROM item GROUP BY grp;
CREATE OR REPLACE FUNCTION step(a int, b int) RETURNS int IMMUTABLE STRICT RETURN a * b;
SELECT refresh_and_compare();
DROP MATERIALIZED VIEW v;

-- A unique column becomes a key only once its NULLs have gone.
CREATE TABLE tag (code int UNIQUE, label int);
INSERT INTO tag VALUES (NULL, 1), (NULL, 2), (1, 3), (2, 3);
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS TABLE tag;
DELETE FROM tag WHERE code IS NULL;
ALTER TABLE tag ALTER code SET NOT NULL;
SELECT refresh_and_compare();
DROP MATERIALIZED VIEW v;

-- The key of a view upstream moves to a column that had duplicates.
CREATE MATERIALIZED VIEW upstream WITH (refresh_mode = incremental) AS TABLE tag;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS TABLE upstream;
DELETE FROM tag WHERE code = 2;
ALTER TABLE tag DROP CONSTRAINT tag_code_key, ADD PRIMARY KEY (label);
REFRESH MATERIALIZED VIEW upstream;
SELECT refresh_and_compare();
DROP MATERIALIZED VIEW v, upstream;

-- Grouping by types that have no hash function.
CALL try('SELECT n::money AS a, grp::bit(4) AS b, count(*) FROM item GROUP BY 1, 2');

-- A costly function is not called again just because it returned NULL.
CREATE FUNCTION costly(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
    $$ BEGIN RAISE WARNING 'called for %', n; RETURN NULL; END $$;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS
    SELECT label, code, costly(label) FROM tag WHERE code > 0;
UPDATE tag SET code = code + 1;
REFRESH MATERIALIZED VIEW v;
TABLE v;
DROP MATERIALIZED VIEW v;

-- More columns than a row can have are refused at once, not at the first change.
SELECT format('CREATE TABLE wide (%s)', string_agg('c' || i || ' int', ', ')) AS wide
FROM generate_series(1, 1000) i \gset
:wide;
CALL try('SELECT to_jsonb(a) || to_jsonb(b) FROM (TABLE wide) a JOIN (TABLE wide) b USING (c1)');

DROP TABLE item, note, edge, tag, wide;
DROP ROUTINE costly, fill, refresh_and_compare, try, is_past, shaken, total, step;
