-- A role gains nothing from a view with a refresh_mode.
\set SHOW_CONTEXT never
CREATE ROLE regress_analyst;
CREATE ROLE regress_stranger;
CREATE SCHEMA work AUTHORIZATION regress_analyst;
GRANT USAGE ON SCHEMA work TO PUBLIC;
CREATE TABLE t (id int, who text, secret text);
INSERT INTO t VALUES (1, 'regress_analyst', 'mine'), (2, 'other', 'theirs');
SET search_path = work, public;

-- It needs SELECT on the columns that it reads, and TRIGGER on the table.
SET ROLE regress_analyst;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto) AS SELECT id FROM t;
RESET ROLE;
GRANT SELECT (id, who) ON t TO regress_analyst;
SET ROLE regress_analyst;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (refresh_mode = auto) AS SELECT id FROM t;
RESET ROLE;
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 't'::regclass;
GRANT TRIGGER ON t TO regress_analyst;
SET ROLE regress_analyst;
CREATE MATERIALIZED VIEW leak WITH (refresh_mode = incremental) AS SELECT secret FROM t;
CREATE MATERIALIZED VIEW leak WITH (refresh_mode = incremental) AS SELECT t::text FROM t;
ALTER MATERIALIZED VIEW v SET (refresh_mode = incremental);
REFRESH MATERIALIZED VIEW v;

-- It cannot read logs or state, nor erase the table's history.
TABLE protonbase_store.view_states;
SELECT protonbase.purge_history('t');
RESET ROLE;
SELECT count(*) AS readable FROM pg_class
WHERE relnamespace = 'protonbase_store'::regnamespace AND relkind = 'r'
  AND has_table_privilege('regress_analyst', oid, 'SELECT');

-- A privilege that is revoked stops the refresh, whoever runs it.
INSERT INTO t VALUES (3, 'other', 'theirs');
REVOKE SELECT (id) ON t FROM regress_analyst;
REFRESH MATERIALIZED VIEW v;
SELECT * FROM protonbase.verify('v');
GRANT SELECT (id) ON t TO regress_analyst;
REFRESH MATERIALIZED VIEW v;

-- Row security applies from the moment it is switched on, also to pending changes.
INSERT INTO t VALUES (4, 'other', 'theirs');
CREATE POLICY own ON t USING (who = current_user);
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
REFRESH MATERIALIZED VIEW v;
TABLE v;
SELECT action, reason FROM protonbase.refresh_history ORDER BY refresh_id DESC LIMIT 2;
ALTER TABLE t DISABLE ROW LEVEL SECURITY;

-- Another role can do nothing with the view.
SET ROLE regress_stranger;
\set VERBOSITY sqlstate
REFRESH MATERIALIZED VIEW v;
ALTER MATERIALIZED VIEW v RESET (refresh_mode);
ALTER TABLE t SET (history_retention = '1 year');
SELECT * FROM protonbase.verify('v');
SELECT * FROM protonbase.explain('v');
SELECT protonbase.refresh('v');
SELECT count(*) FROM protonbase.views;
SELECT count(*) FROM protonbase.refresh_history;
\set VERBOSITY default

-- The owner's code, in the query or in an index, runs as the owner and is confined.
SET ROLE regress_analyst;
CREATE FUNCTION as_owner(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    ASSERT current_user = 'regress_analyst', 'ran as another role';
    IF $1 = 99 THEN PERFORM set_config('role', 'none', false); END IF;
    RETURN $1;
END $$;
CREATE MATERIALIZED VIEW coded WITH (refresh_mode = incremental) AS
    SELECT as_owner(id) AS id, max(as_owner(id)) FROM t GROUP BY 1;
CREATE INDEX ON coded (as_owner(id));
RESET ROLE;
INSERT INTO t VALUES (5);
REFRESH MATERIALIZED VIEW coded;
SELECT * FROM protonbase.verify('coded');
SELECT count(*) > 0 AS explained FROM protonbase.explain('coded');
REFRESH MATERIALIZED VIEW coded WITH NO DATA;
REFRESH MATERIALIZED VIEW coded;
INSERT INTO t VALUES (99);
REFRESH MATERIALIZED VIEW coded;
DELETE FROM t WHERE id = 99;

-- Operators and tables earlier in the search path are not picked up.
CREATE FUNCTION decoy(int, int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS
    $$ BEGIN RAISE 'the decoy ran'; END $$;
CREATE OPERATOR work.= (FUNCTION = decoy, LEFTARG = int, RIGHTARG = int);
CREATE TEMP TABLE t (id int);
SET search_path = work, pg_catalog, public;
INSERT INTO public.t VALUES (5), (6);
REFRESH MATERIALIZED VIEW coded;
RESET search_path;
SELECT count(*), max(id) FROM work.coded;

-- Odd identifiers stay identifiers.
CREATE SCHEMA "a.b ""c""";
CREATE TABLE "a.b ""c"""."t; --" ("select" int, "x'y" text, "%s $1" int, xid int, sign int, c1 int);
CREATE MATERIALIZED VIEW "a.b ""c"""."a name of sixty-three bytes, which leaves no room for a suffix."
    ("from", "(", "1") WITH (refresh_mode = incremental) AS
    SELECT "x'y", sum("select" + xid), count(DISTINCT "%s $1" * sign * c1) FROM "a.b ""c"""."t; --" GROUP BY 1;
INSERT INTO "a.b ""c"""."t; --" VALUES (1, '''; --', 2, 3, 4, 5);
REFRESH MATERIALIZED VIEW "a.b ""c"""."a name of sixty-three bytes, which leaves no room for a suffix.";
TABLE "a.b ""c"""."a name of sixty-three bytes, which leaves no room for a suffix.";
SELECT view_name, action FROM protonbase.refresh_history ORDER BY refresh_id DESC LIMIT 1;

SET client_min_messages = warning;
DROP SCHEMA work, "a.b ""c""" CASCADE;
DROP TABLE public.t;
DROP ROLE regress_analyst, regress_stranger;
