-- History obeys today's privileges and row security.
CREATE ROLE regress_history_owner;
CREATE ROLE regress_history_reader;
GRANT CREATE ON SCHEMA public TO regress_history_owner, regress_history_reader;
SET ROLE regress_history_owner;
CREATE TABLE note (id int PRIMARY KEY, team text, body text) USING protonbase;
CREATE TABLE member (team text, login name) USING protonbase;
INSERT INTO note VALUES (1, 'red', 'r1'), (2, 'blue', 'b1'), (3, 'blue', 'b2');
INSERT INTO member VALUES ('red', 'regress_history_reader'), ('blue', 'regress_history_reader');
CREATE VIEW by_owner AS SELECT id FROM note;
CREATE VIEW by_invoker WITH (security_invoker) AS SELECT id FROM note;
SELECT now() AS t \gset
SELECT format('protonbase.as_of(NULL::note, %L)', :'t') AS past \gset
CREATE VIEW of_past AS SELECT id FROM :past;
GRANT SELECT ON member, by_owner, by_invoker, of_past TO regress_history_reader;
UPDATE note SET body = 'new' WHERE id < 3;
DELETE FROM member WHERE team = 'blue';

-- No privilege
SET ROLE regress_history_reader;
SELECT count(*) FROM :past;
SELECT :past;
SELECT FROM protonbase.versions(NULL::note);
SELECT FROM of_past;
SET protonbase.as_of = :'t';
SELECT FROM note;
SELECT FROM by_invoker;
SELECT count(*) FROM by_owner;
RESET protonbase.as_of;

-- Some columns
SET ROLE regress_history_owner;
GRANT SELECT (id, body) ON note TO regress_history_reader;
SET ROLE regress_history_reader;
PREPARE bodies AS SELECT id, body FROM :past ORDER BY id;
EXECUTE bodies;
SELECT id FROM :past WHERE team = 'red';
SELECT p FROM :past p;
SELECT FROM protonbase.versions(NULL::note);

-- A policy applies to a plan made before it, and needs no privilege on its columns
SET ROLE regress_history_owner;
ALTER TABLE note ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_team ON note USING (team IN (SELECT team FROM member WHERE login = current_user));
EXECUTE bodies;
SET ROLE regress_history_reader;
EXECUTE bodies;

-- Every way to history filters, and before a curious function can look
SET ROLE regress_history_owner;
GRANT SELECT ON note TO regress_history_reader;
SET ROLE regress_history_reader;
CREATE FUNCTION peek(text) RETURNS boolean COST 0.001 STABLE LANGUAGE plpgsql
	AS $$ BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
CREATE FUNCTION inlined(timestamptz) RETURNS SETOF note STABLE LANGUAGE sql
	AS 'SELECT * FROM protonbase.as_of(NULL::note, $1)';
SELECT id FROM :past WHERE peek(body);
SELECT :past;
SELECT * FROM inlined(:'t');
TABLE of_past;
SELECT data FROM protonbase.versions(NULL::note);
SET row_security = off;
SELECT id FROM :past;
RESET row_security;

-- Policies judge by today's membership, in a subquery or in a function
SET protonbase.as_of = :'t';
SELECT count(*) FROM member;
SELECT id FROM note WHERE peek(body);
RESET protonbase.as_of;
SET ROLE regress_history_owner;
CREATE FUNCTION my_last_team() RETURNS text STABLE SECURITY DEFINER LANGUAGE sql
	AS 'SELECT min(team) FROM member';
ALTER POLICY own_team ON note USING (team = my_last_team());
SET ROLE regress_history_reader;
SET protonbase.as_of = :'t';
SELECT * FROM note;
SELECT * FROM note WHERE team = 'blue';
SELECT * FROM :past;
SELECT data FROM protonbase.versions(NULL::note);

-- Elsewhere, a caller cannot send a security-definer function back in time
SELECT my_last_team();
RESET protonbase.as_of;

RESET ROLE;
DROP OWNED BY regress_history_owner, regress_history_reader;
DROP ROLE regress_history_owner, regress_history_reader;
