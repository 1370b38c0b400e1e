-- A stream delivers each committed change to one committed reader.
CREATE TABLE item (id int PRIMARY KEY, n int) USING heap;
INSERT INTO item VALUES (1, 0);
\set next_all 'SELECT op, data FROM protonbase.read_stream(NULL::item, ''s'')'
\set next_two 'SELECT op, data FROM protonbase.read_stream(NULL::item, ''s'', max_rows => 2)'

-- It starts where it is created, even within a transaction
BEGIN;
INSERT INTO item VALUES (2, 0);
SELECT protonbase.create_stream('s', 'item');
INSERT INTO item VALUES (3, 0);
:next_all;
COMMIT;
UPDATE item SET n = 1 WHERE id = 1;
SELECT stream_name, relation, mode, pending_changes FROM protonbase.streams;
SELECT readers FROM protonbase.tables;

-- A reader that rolls back gets the same changes again; one that commits never does
BEGIN;
:next_all;
:next_all;
ROLLBACK;
:next_all;
:next_all;

-- A reader's own changes come after it commits, and pruning keeps them
INSERT INTO item VALUES (4, 0);
BEGIN;
INSERT INTO item VALUES (5, 0);
:next_all;
COMMIT;
ALTER TABLE item SET (history_retention = '0');
SELECT FROM protonbase.prune();
:next_all;

-- A batch ends with the transaction that fills it, and skips those with no effect
INSERT INTO item VALUES (6, 0);
INSERT INTO item VALUES (7, 0), (8, 0);
UPDATE item SET n = n;
DELETE FROM item WHERE id = 8;
:next_two;
SELECT FROM protonbase.prune();
SELECT pending_changes FROM protonbase.streams;
:next_two;

-- A crash can leave a prepared transaction without a time; it comes with the next read
INSERT INTO item VALUES (10, 0);
INSERT INTO item VALUES (11, 0) RETURNING pg_current_xact_id() AS untimed \gset
UPDATE protonbase_store.commits SET committed_at = 'infinity' WHERE xid = :'untimed';
:next_all;
:next_all;

-- Reading nothing writes nothing
BEGIN;
:next_all;
SELECT pg_current_xact_id_if_assigned();
COMMIT;

-- The first read can be the rows as they then are
SELECT protonbase.create_stream('mirror', 'item', 'upsert', initial_rows => true);
DELETE FROM item WHERE id > 2;
SELECT op, xid, data FROM protonbase.read_stream(NULL::item, 'mirror');
UPDATE item SET n = 2 WHERE id = 2;
SELECT op, data FROM protonbase.read_stream(NULL::item, 'mirror');

-- A stream that has lost changes says so until it is replaced
ALTER TABLE item ALTER n TYPE int USING n + 1;
:next_all;
SELECT stream_name, pending_changes FROM protonbase.streams ORDER BY 1;
SELECT protonbase.drop_stream('s');
SELECT protonbase.create_stream('s', 'item', 'append');
INSERT INTO item VALUES (9, 0);
:next_all;

-- Bad input
CREATE UNLOGGED TABLE scratch (n int);
SELECT protonbase.create_stream('s', 'item');
SELECT protonbase.create_stream(repeat('s', 64), 'item');
SELECT protonbase.create_stream('other', NULL);
SELECT protonbase.create_stream('other', 'scratch');
SELECT protonbase.create_stream('other', 'protonbase.streams');
SELECT protonbase.read_stream(NULL::scratch, 's');
SELECT protonbase.read_stream(NULL::item, 's', 0);
SELECT protonbase.read_stream(NULL::item, 'other');
SELECT protonbase.drop_stream('other');
BEGIN READ ONLY;
:next_all;
ROLLBACK;

-- Streams go with their relation
DROP TABLE item, scratch;
SELECT count(*) FROM protonbase_store.stream_definitions;
