-- From a row of refresh_history, one call gives what went in and one what came out.
CREATE TABLE sale (id int PRIMARY KEY, shop text, amount int);
CREATE TABLE other (n int) USING protonbase;
INSERT INTO sale VALUES (1, 'a', 10), (2, 'b', 20);
CREATE MATERIALIZED VIEW total WITH (refresh_mode = incremental) AS
	SELECT shop, sum(amount) FROM sale GROUP BY shop;
\set latest 'SELECT max(refresh_id) AS id FROM protonbase.refresh_history'
:latest \gset creation_

UPDATE sale SET amount = 11 WHERE id = 1;
DELETE FROM sale WHERE id = 2;

-- One transaction's changes, split between refreshes
BEGIN;
INSERT INTO sale VALUES (3, 'c', 30);
REFRESH MATERIALIZED VIEW total;
:latest \gset first_
INSERT INTO sale VALUES (4, 'c', 40);
SET LOCAL protonbase.refresh_strategy = full;
REFRESH MATERIALIZED VIEW total;
:latest \gset second_
INSERT INTO sale VALUES (5, 'd', 50);
SELECT op, committed_at, data FROM protonbase.refresh_outputs(NULL::total, :second_id);
COMMIT;
REFRESH MATERIALIZED VIEW total;

SELECT op, data FROM protonbase.refresh_inputs(NULL::sale, :first_id);
SELECT op, data FROM protonbase.refresh_outputs(NULL::total, :first_id);
SELECT op, data FROM protonbase.refresh_inputs(NULL::sale, :second_id);
SELECT op, data FROM protonbase.refresh_outputs(NULL::total, :second_id);

-- Errors
\set VERBOSITY sqlstate
SELECT FROM protonbase.refresh_inputs(NULL::sale, :creation_id);
SELECT FROM protonbase.refresh_inputs(NULL::other, :first_id);
SELECT FROM protonbase.refresh_outputs(NULL::sale, :first_id);
SELECT FROM protonbase.refresh_outputs(NULL::total, 0);

-- Reading the view gives no access to its inputs
CREATE ROLE regress_tracer;
SET ROLE regress_tracer;
SELECT FROM protonbase.refresh_outputs(NULL::total, :first_id);
RESET ROLE;
GRANT SELECT, TRIGGER ON total TO regress_tracer;
SET ROLE regress_tracer;
SELECT count(*) FROM protonbase.refresh_outputs(NULL::total, :first_id);
SELECT FROM protonbase.refresh_inputs(NULL::sale, :first_id);
RESET ROLE;

-- Changes that are gone are an error, not an empty answer
SELECT FROM protonbase.purge_history('sale');
SELECT FROM protonbase.refresh_inputs(NULL::sale, :first_id);

DROP MATERIALIZED VIEW total;
DROP TABLE sale, other;
DROP ROLE regress_tracer;
