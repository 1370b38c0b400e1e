-- Only rows that differ are written, and they are matched by binary image.
SET client_min_messages = warning;
CREATE TABLE item (id int PRIMARY KEY, price numeric, spec json, place int);
INSERT INTO item VALUES (1, 1.0, '{"a": 1}', 1), (2, 1.00, '{"a":1}', 2), (3, 1.0, '{"a": 1}', 3);
CREATE MATERIALIZED VIEW keyed WITH (refresh_mode = incremental) AS SELECT id, price, place FROM item;
CREATE MATERIALIZED VIEW keyless WITH (refresh_mode = incremental) AS SELECT price, spec FROM item;
SELECT indexdef FROM pg_indexes WHERE tablename IN ('keyed', 'keyless') ORDER BY 1;

DELETE FROM item WHERE id = 2;
REFRESH MATERIALIZED VIEW keyless;
TABLE keyless;

-- Under either strategy, row 3 stays where it is.
UPDATE item SET price = 1.000 WHERE id = 1;
REFRESH MATERIALIZED VIEW keyed;
SELECT ctid, * FROM keyed ORDER BY id;
UPDATE item SET price = 2 WHERE id = 1;
SET protonbase.refresh_strategy = full;
REFRESH MATERIALIZED VIEW keyed;
RESET protonbase.refresh_strategy;
SELECT ctid = '(0,3)' AS unmoved, * FROM keyed ORDER BY id;

-- The user's index replaces ours, and two rows may swap their unique values.
CREATE UNIQUE INDEX by_id ON keyed (id);
CREATE UNIQUE INDEX by_place ON keyed (place);
UPDATE item SET place = 4 - place;
REFRESH MATERIALIZED VIEW keyed;
SELECT * FROM keyed ORDER BY id;
SELECT indexname FROM pg_indexes WHERE tablename = 'keyed' ORDER BY 1;

-- A key that came after the view's position says nothing about the rows before it.
CREATE TABLE late (id int NOT NULL, n int);
INSERT INTO late VALUES (1, 1), (1, 2);
CREATE MATERIALIZED VIEW of_late WITH (refresh_mode = incremental) AS TABLE late;
DELETE FROM late WHERE n = 1;
ALTER TABLE late ADD PRIMARY KEY (id);
REFRESH MATERIALIZED VIEW of_late;
TABLE of_late;

-- Nor does a unique column that could be NULL until now.
CREATE TABLE nullable (id int UNIQUE, n int);
INSERT INTO nullable VALUES (NULL, 1), (NULL, 2), (3, 3);
CREATE MATERIALIZED VIEW of_nullable WITH (refresh_mode = incremental) AS TABLE nullable;
DELETE FROM nullable WHERE id IS NULL;
ALTER TABLE nullable ALTER id SET NOT NULL;
REFRESH MATERIALIZED VIEW of_nullable;
TABLE of_nullable;

-- A function that is not as immutable as it says: verify shows it, and a delete fails.
CREATE FUNCTION fickle(n int) RETURNS text IMMUTABLE LANGUAGE plpgsql
    AS $$ BEGIN RETURN n || current_setting('application_name'); END $$;
SET application_name = 'a';
CREATE MATERIALIZED VIEW wrong WITH (refresh_mode = incremental) AS SELECT fickle(place) FROM item;
DELETE FROM item WHERE id = 1;
SELECT * FROM protonbase.verify('wrong');
SET application_name = 'b';
SELECT * FROM protonbase.verify('wrong') ORDER BY 1, 3;
REFRESH MATERIALIZED VIEW wrong;
SET protonbase.refresh_strategy = full;
REFRESH MATERIALIZED VIEW wrong;
TABLE wrong;

DROP TABLE item, late, nullable CASCADE;
DROP FUNCTION fickle;
