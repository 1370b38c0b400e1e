-- A transaction brings the views with refresh_on_commit up to date as it commits.
SET client_min_messages = warning;
CREATE TABLE t (id int PRIMARY KEY, n int);
CREATE TABLE other (n int) USING protonbase;
CREATE MATERIALIZED VIEW up WITH (refresh_mode = incremental) AS SELECT id, 60 / n AS n FROM t;
INSERT INTO t VALUES (1, 60);
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental, refresh_on_commit) AS
  SELECT sum(n) FROM up;
CREATE MATERIALIZED VIEW whole WITH (refresh_mode = full, refresh_on_commit = true) AS
  SELECT sum, (SELECT count(*) FROM t) AS count FROM v;
TABLE whole;

BEGIN;
INSERT INTO t VALUES (2, 30);
SAVEPOINT s;
INSERT INTO t VALUES (3, 0);
ROLLBACK TO s;
TABLE whole;
SET TRANSACTION READ ONLY;
COMMIT;
TABLE whole;

-- An error in a view fails the commit.
BEGIN;
INSERT INTO t VALUES (3, 0);
\set VERBOSITY terse
COMMIT;
\set VERBOSITY default
SELECT count(*) FROM t;

-- Deferred triggers come first, and the writer needs no rights on the views.
CREATE FUNCTION copy_row() RETURNS trigger LANGUAGE plpgsql AS
  'BEGIN INSERT INTO t VALUES (NEW.n, NEW.n); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER copy_row AFTER INSERT ON other INITIALLY DEFERRED
  FOR EACH ROW EXECUTE FUNCTION copy_row();
CREATE ROLE regress_writer;
GRANT INSERT ON t, other TO regress_writer;
SET ROLE regress_writer;
INSERT INTO other VALUES (20);
RESET ROLE;
TABLE whole;

-- Each commit of a procedure counts.
DO $$ BEGIN
  FOR i IN 5..6 LOOP
    INSERT INTO t VALUES (i, i);
    COMMIT;
    RAISE WARNING 'sum %', (SELECT sum FROM v);
  END LOOP;
END $$;

-- The refresh reads the present, whatever the writer's session reads.
SELECT now() AS past \gset
BEGIN;
DELETE FROM t WHERE id = 5;
SET LOCAL protonbase.as_of = :'past';
COMMIT;
TABLE whole;
TRUNCATE t;
TABLE whole;

-- Other tables leave the views alone, and so does everything once the option is off.
SELECT max(refresh_id) AS last FROM protonbase.refresh_history \gset
DELETE FROM other;
ALTER MATERIALIZED VIEW whole RESET (refresh_on_commit);
ALTER MATERIALIZED VIEW v SET (refresh_on_commit = off);
INSERT INTO t VALUES (1, 1);
SELECT count(*) FROM protonbase.refresh_history WHERE refresh_id > :last;
ALTER MATERIALIZED VIEW v SET (refresh_on_commit = on);
TABLE v;

-- An empty view stays so until it is refreshed, and a replaced plain view is followed.
CREATE VIEW plain AS SELECT n FROM t;
CREATE MATERIALIZED VIEW late WITH (refresh_mode = auto, refresh_on_commit) AS
  SELECT n FROM plain WITH NO DATA;
INSERT INTO t VALUES (2, 2);
TABLE late;
REFRESH MATERIALIZED VIEW late;
DELETE FROM t WHERE id = 1;
TABLE late;
CREATE OR REPLACE VIEW plain AS SELECT n FROM other;
TABLE late;
INSERT INTO other VALUES (30);
TABLE late;

-- What cannot be watched is refused.
CREATE UNLOGGED TABLE scratch (n int);
CREATE MATERIALIZED VIEW refused WITH (refresh_mode = full, refresh_on_commit) AS TABLE scratch;
CREATE SCHEMA own AUTHORIZATION regress_writer;
GRANT SELECT ON up TO regress_writer;
SET ROLE regress_writer;
CREATE MATERIALIZED VIEW own.refused WITH (refresh_mode = auto, refresh_on_commit) AS TABLE up;
RESET ROLE;

DROP TABLE t, other, scratch CASCADE;
DROP FUNCTION copy_row;
DROP SCHEMA own;
DROP ROLE regress_writer;
