-- A view has a past and changes of its own, and can read the past of a table.
CREATE TABLE sale (id int PRIMARY KEY, shop text, amount int, at timestamptz DEFAULT now());
CREATE TABLE rate (shop text PRIMARY KEY, percent int) USING protonbase;
INSERT INTO rate VALUES ('a', 10);
INSERT INTO sale VALUES (1, 'a', 100), (2, NULL, 200);
CREATE MATERIALIZED VIEW total WITH (refresh_mode = incremental) AS
	SELECT shop, sum(amount) FROM sale GROUP BY shop;
CREATE MATERIALIZED VIEW amounts WITH (refresh_mode = incremental) AS SELECT shop, amount FROM sale;
CREATE MATERIALIZED VIEW taxed WITH (refresh_mode = incremental) AS
	SELECT id, amount * percent / 100 AS tax
	FROM sale s JOIN protonbase.as_of(NULL::rate, s.at) r USING (shop);
SELECT protonbase.create_stream('totals', 'total', 'upsert');

UPDATE rate SET percent = 20;
INSERT INTO sale VALUES (3, 'a', 300);
UPDATE sale SET amount = amount + 10 WHERE id < 3;
SELECT now() AS stale \gset
REFRESH MATERIALIZED VIEW total;
REFRESH MATERIALIZED VIEW amounts;
REFRESH MATERIALIZED VIEW taxed;

-- What the view held, not what its query would have given
SELECT * FROM protonbase.as_of(NULL::total, :'stale') ORDER BY shop;
SELECT count(*) FROM protonbase.as_of(NULL::sale, :'stale');

-- Each sale keeps the rate of its time
SELECT * FROM taxed ORDER BY id;
SELECT action FROM protonbase.refresh_history WHERE view_name = 'taxed'::regclass ORDER BY refresh_id;

-- The key of a view is what its query implies, where a null is a group like any other
SELECT op, data FROM protonbase.read_stream(NULL::total, 'totals');

-- or a unique index, where a null identifies nothing
SELECT FROM protonbase.changes(NULL::amounts, :'stale', mode => 'upsert');
DELETE FROM sale WHERE id = 3;
REFRESH MATERIALIZED VIEW amounts;
CREATE UNIQUE INDEX ON amounts (shop);
SELECT now() AS indexed \gset
UPDATE sale SET amount = 0;
REFRESH MATERIALIZED VIEW amounts;
SELECT op, data FROM protonbase.changes(NULL::amounts, :'indexed');
SELECT FROM protonbase.changes(NULL::amounts, :'indexed', mode => 'upsert');

-- No refresh can be asked for in the past, and a check of a view reads the present
SET protonbase.as_of = :'stale';
\set VERBOSITY terse
REFRESH MATERIALIZED VIEW total;
SELECT protonbase.refresh('total');
SELECT protonbase.refresh_all();
SELECT * FROM protonbase.verify('total');
RESET protonbase.as_of;

DROP MATERIALIZED VIEW total, amounts, taxed;
DROP TABLE sale, rate;
