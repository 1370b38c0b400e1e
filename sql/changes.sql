-- protonbase.changes() gives the net effect of each transaction, in commit order.
CREATE TABLE item (id numeric PRIMARY KEY, name text) USING protonbase;
INSERT INTO item VALUES (1, 'a'), (2, 'b'), (300, 'c');
SELECT now() AS t1 \gset
BEGIN;
INSERT INTO item VALUES (4, 'fleeting'), (0, 'd');
DELETE FROM item WHERE id IN (4, 300);
UPDATE item SET name = 'x' WHERE id = 1;
UPDATE item SET name = 'y' WHERE id = 1;
UPDATE item SET name = name;
SELECT pg_current_xact_id() AS xid \gset
COMMIT;
SELECT now() AS t2 \gset
UPDATE item SET id = 5 WHERE id = 2;
UPDATE item SET id = 1.0 WHERE id = 1;
UPDATE item SET name = name;

SELECT op, data, dense_rank() OVER (ORDER BY committed_at) AS commit
FROM protonbase.changes(NULL::item) WITH ORDINALITY ORDER BY ordinality;
SELECT op, data, xid = :'xid' AS its_xid
FROM protonbase.changes(NULL::item, :'t1', :'t2'::timestamptz, mode => 'upsert');
SELECT op, data FROM protonbase.changes(NULL::item, until => :'t1', mode => 'append');

-- "since" is excluded and "until" included
SELECT max(committed_at) AS last FROM protonbase.changes(NULL::item) \gset
SELECT count(*) FROM protonbase.changes(NULL::item, :'last');
SELECT count(*) FROM protonbase.changes(NULL::item, :'t2', :'last');

-- Our own changes have not been committed
BEGIN;
DELETE FROM item;
SELECT count(*) FROM protonbase.changes(NULL::item, :'last');
ROLLBACK;

-- With no key there are no updates; a replica identity is a key
CREATE TABLE bag (n int NOT NULL, doc json) USING protonbase;
INSERT INTO bag VALUES (1, '1'), (1, '1');
DELETE FROM bag WHERE ctid = '(0,1)';
UPDATE bag SET doc = '2';
SELECT op, data FROM protonbase.changes(NULL::bag);
SELECT op, data FROM protonbase.changes(NULL::bag, mode => 'upsert');
CREATE UNIQUE INDEX bag_n ON bag (n);
ALTER TABLE bag REPLICA IDENTITY USING INDEX bag_n;
SELECT now() AS t3 \gset
UPDATE bag SET doc = '3';
TRUNCATE bag;
SELECT op, data FROM protonbase.changes(NULL::bag, :'t3', mode => 'upsert');

-- A transaction larger than work_mem
SELECT now() AS t4 \gset
INSERT INTO bag SELECT i, '0' FROM generate_series(1, 5000) i;
UPDATE bag SET doc = '1';
SET work_mem = '64kB';
SELECT op, count(*), sum((data).n) FROM protonbase.changes(NULL::bag, :'t4')
GROUP BY op ORDER BY op COLLATE "C";
RESET work_mem;

SELECT FROM protonbase.changes(NULL::item, mode => 'merge');
SELECT FROM protonbase.changes(NULL::item, mode => NULL);
\set VERBOSITY terse
SELECT FROM protonbase.changes(NULL::item, mode => 'append');
\set VERBOSITY sqlstate
SELECT FROM protonbase.changes(NULL::item, '-1h');

DROP TABLE item, bag;
