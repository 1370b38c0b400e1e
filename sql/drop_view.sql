-- However a view goes, it leaves nothing behind.
SET client_min_messages = warning;
CREATE TABLE t (id int PRIMARY KEY, n int, spare int);
INSERT INTO t VALUES (1, 10);
CREATE ROLE regress_view_owner;
GRANT ALL ON t TO regress_view_owner;

-- How many rows each catalog has, ours and the server's.
CREATE FUNCTION rows_in(catalog regclass, OUT rows bigint) LANGUAGE plpgsql AS
    $$ BEGIN EXECUTE format('SELECT count(*) FROM %s', catalog) INTO rows; END $$;
CREATE VIEW census AS
SELECT oid::regclass AS catalog, rows_in(oid) AS rows
FROM pg_class
WHERE relkind = 'r' AND (relnamespace = 'protonbase_store'::regnamespace OR
                         relname IN ('pg_class', 'pg_type', 'pg_trigger', 'pg_depend'));
CREATE TABLE before (catalog regclass, rows bigint);
CREATE VIEW left_behind AS TABLE census EXCEPT TABLE before;
CREATE PROCEDURE populate() LANGUAGE plpgsql AS $$
BEGIN
    CREATE SCHEMA s;
    CREATE FUNCTION s.twice(int) RETURNS int IMMUTABLE RETURN $1 * 2;
    CREATE MATERIALIZED VIEW s.v WITH (refresh_mode = incremental) AS
        SELECT s.twice(n), count(DISTINCT id), avg(id) FROM t GROUP BY 1;
    CREATE MATERIALIZED VIEW s.w WITH (refresh_mode = auto) AS SELECT max(avg) FROM s.v;
    CREATE MATERIALIZED VIEW s.x WITH (refresh_mode = full) AS TABLE s.w;
    UPDATE t SET n = n + 1;
    REFRESH MATERIALIZED VIEW s.v;
END $$;
INSERT INTO before TABLE census;

CALL populate();
SELECT count(*) > 0 AS census_sees_them FROM left_behind;
DROP MATERIALIZED VIEW s.v;
DROP MATERIALIZED VIEW s.x, s.v, s.w;
DROP FUNCTION s.twice;
DROP SCHEMA s;
TABLE left_behind;

CALL populate();
DROP SCHEMA s CASCADE;
TABLE left_behind;

CALL populate();
DROP FUNCTION s.twice CASCADE;
DROP SCHEMA s;
TABLE left_behind;

CALL populate();
ALTER SCHEMA s OWNER TO regress_view_owner;
ALTER MATERIALIZED VIEW s.v OWNER TO regress_view_owner;
REVOKE ALL ON t FROM regress_view_owner;
DROP OWNED BY regress_view_owner CASCADE;
TABLE left_behind;

BEGIN;
CALL populate();
DROP SCHEMA s CASCADE;
COMMIT;
TABLE left_behind;

-- A drop that is rolled back leaves the view as it was.
CALL populate();
UPDATE t SET n = 100;
BEGIN;
SAVEPOINT s;
DROP SCHEMA s CASCADE;
ROLLBACK TO s;
REFRESH MATERIALIZED VIEW s.v;
COMMIT;
SELECT twice, action FROM s.v, protonbase.refresh_history ORDER BY refresh_id DESC LIMIT 1;

ALTER TABLE t DROP n CASCADE;
DROP FUNCTION s.twice;
DROP SCHEMA s;
TABLE left_behind;

DROP FUNCTION rows_in CASCADE;
DROP TABLE t, before;
DROP PROCEDURE populate;
DROP ROLE regress_view_owner;
