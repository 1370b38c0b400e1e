-- protonbase.versions() gives each row of a period with the time it lasted.
CREATE TABLE price (id int PRIMARY KEY, n int) USING protonbase;
CREATE TABLE mark (name text, at timestamptz);
INSERT INTO price VALUES (1, 10), (2, 20);
INSERT INTO mark VALUES ('a', now()) RETURNING at AS a \gset
BEGIN;
UPDATE price SET n = 99 WHERE id = 1;
UPDATE price SET n = 11 WHERE id = 1;
UPDATE price SET n = n;
COMMIT;
INSERT INTO mark VALUES ('b', now()) RETURNING at AS b \gset
UPDATE price SET n = 10 WHERE id = 1;
DELETE FROM price WHERE id = 2;
INSERT INTO mark VALUES ('c', now());

-- No version that lived only within a transaction, and none for an update that changed nothing
SELECT data, valid_to = 'infinity' AS current,
	(SELECT string_agg(name, '' ORDER BY name) FROM mark WHERE at >= valid_from AND at < valid_to) AS marks
FROM protonbase.versions(NULL::price) ORDER BY (data).id, valid_from;

SELECT array_agg(data) FROM protonbase.versions(NULL::price, :'a', :'b'::timestamptz);
SELECT array_agg(data) FROM protonbase.versions(NULL::price, :'b');
SELECT array_agg(data) FROM protonbase.versions(NULL::price, until => :'a');

-- BETWEEN includes a version that starts at its end; FROM .. TO does not
SELECT valid_from AS change FROM protonbase.versions(NULL::price) WHERE (data).n = 11 \gset
SELECT array_agg(data) FROM protonbase.versions(NULL::price, :'a', :'change');
SELECT array_agg(data) FROM protonbase.versions(NULL::price, :'a', :'change', include_until => false);
SELECT array_agg(data) FROM protonbase.versions(NULL::price, :'change', :'change');

-- Our own changes are no versions yet
BEGIN;
TRUNCATE price;
INSERT INTO price VALUES (3, 30);
SELECT array_agg(data) FROM protonbase.versions(NULL::price, '-0s');
ROLLBACK;

-- Duplicates, and rows from before the history
CREATE TABLE bag (n int) USING heap;
INSERT INTO bag VALUES (1), (1);
ALTER TABLE bag SET (history_retention = '1h');
INSERT INTO bag VALUES (1);
DELETE FROM bag WHERE ctid = '(0,1)';
SELECT data, isfinite(valid_from) AS start_known, isfinite(valid_to) AS ended
FROM protonbase.versions(NULL::bag) ORDER BY valid_from, valid_to;

\set VERBOSITY sqlstate
SELECT protonbase.versions(NULL::price, :'b', :'a');
SELECT protonbase.versions(NULL::price, '-1h');
SELECT protonbase.versions(NULL::price, :'a', '3000-01-01');
SELECT protonbase.versions(NULL::mark);

DROP TABLE price, mark, bag;
