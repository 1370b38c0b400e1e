-- Scans of the past use indexes and partitions, and spill, with the same result.
CREATE TABLE item (shop int, id int, name text, price int, PRIMARY KEY (shop, id))
	PARTITION BY LIST (shop) WITH (history_retention = '1h');
CREATE TABLE item_1 PARTITION OF item FOR VALUES IN (1);
CREATE TABLE item_2 (price int, name text, id int NOT NULL, shop int NOT NULL);
ALTER TABLE item ATTACH PARTITION item_2 FOR VALUES IN (2);
CREATE INDEX ON item (lower(name));
INSERT INTO item SELECT 1 + i % 2, i, 'Item ' || i, i % 7 FROM generate_series(1, 6000) i;
CREATE TABLE saved AS TABLE item;
SELECT now() AS t \gset
SELECT format('protonbase.as_of(NULL::item, %L)', :'t') AS past \gset
UPDATE item SET shop = 3 - shop, name = 'moved' WHERE id % 3 = 0;
DELETE FROM item_2 WHERE id % 5 = 0;
INSERT INTO item_1 VALUES (1, 0, 'Item 9', 0);
CREATE TABLE wanted AS SELECT 9 AS id;
ANALYZE item, wanted;

EXPLAIN (COSTS OFF) SELECT * FROM :past WHERE shop = 2 AND id = 9;
SELECT * FROM :past WHERE shop = 2 AND id = 9;
EXPLAIN (COSTS OFF) SELECT * FROM :past WHERE lower(name) = 'item 9';
SELECT * FROM :past WHERE lower(name) = 'item 9';

-- Versions write a join's condition in different ways, so leave it out
CREATE FUNCTION plan_of(query text) RETURNS SETOF text LANGUAGE plpgsql
	AS $$ BEGIN RETURN QUERY EXECUTE 'EXPLAIN (COSTS OFF) ' || query; END $$;
SELECT line FROM plan_of('SELECT name FROM wanted JOIN ' || :'past' || ' USING (id) WHERE shop = 2') line
WHERE line NOT LIKE '%Filter%';
SELECT name FROM wanted JOIN :past p USING (id) WHERE p.shop = 2;
SELECT count(*) FROM :past WHERE shop = 4294967298;

-- The changes in a hash table, then in a sort on disk
\set compare 'SELECT count(*) AS rows, count(p) AS past, count(s) AS saved FROM ' :past ' p FULL JOIN saved s ON p = s'
:compare;
SET work_mem = '64kB';
:compare;
SELECT (SELECT sum(id) FROM :past WHERE price < 3) = (SELECT sum(id) FROM saved WHERE price < 3);
RESET work_mem;

-- Rows of a partition that has since gone
DROP TABLE item_2;
:compare;

-- Today's constraints are not assumed of the past
CREATE TABLE tag (name text) USING protonbase;
INSERT INTO tag VALUES ('a'), ('a'), (NULL);
SELECT now() AS t \gset
TRUNCATE tag;
ALTER TABLE tag ADD PRIMARY KEY (name);
SELECT count(*) FROM protonbase.as_of(NULL::tag, :'t') WHERE name IS NULL;
SELECT count(*) FROM wanted LEFT JOIN protonbase.as_of(NULL::tag, :'t') ON name = 'a';

-- A cursor can go back
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT * FROM protonbase.as_of(NULL::tag, :'t') WHERE name = 'a';
MOVE LAST FROM c;
FETCH BACKWARD ALL FROM c;
COMMIT;

DROP FUNCTION plan_of;
DROP TABLE item, saved, wanted, tag;
