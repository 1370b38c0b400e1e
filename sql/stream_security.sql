-- Changes and streams obey today's privileges and row security.
CREATE ROLE regress_stream_owner;
CREATE ROLE regress_stream_reader;
CREATE TABLE note (id int PRIMARY KEY, shared boolean) USING protonbase;
ALTER TABLE note OWNER TO regress_stream_owner;
SET ROLE regress_stream_owner;
SELECT protonbase.create_stream('owners', 'note');

SET ROLE regress_stream_reader;
SELECT FROM protonbase.changes(NULL::note);
SELECT protonbase.create_stream('readers', 'note');
SELECT count(*) FROM protonbase.streams;
SET ROLE regress_stream_owner;
GRANT SELECT ON note TO regress_stream_reader;
SET ROLE regress_stream_reader;
SELECT protonbase.create_stream('readers', 'note');
SET ROLE regress_stream_owner;
GRANT TRIGGER ON note TO regress_stream_reader;
SET ROLE regress_stream_reader;
SELECT protonbase.create_stream('readers', 'note');
SELECT FROM protonbase.read_stream(NULL::note, 'owners');
SELECT protonbase.drop_stream('owners');

-- A row that leaves a policy is deleted, and one that enters it is inserted
SET ROLE regress_stream_owner;
ALTER TABLE note ENABLE ROW LEVEL SECURITY;
CREATE POLICY shared_only ON note USING (shared);
INSERT INTO note VALUES (1, true), (2, false);
UPDATE note SET shared = NOT shared;
SET ROLE regress_stream_reader;
SELECT op, data FROM protonbase.changes(NULL::note);
SELECT op, data FROM protonbase.read_stream(NULL::note, 'readers');

-- Owning a stream is not enough, and the table's owner can remove it
SET ROLE regress_stream_owner;
REVOKE SELECT ON note FROM regress_stream_reader;
SET ROLE regress_stream_reader;
SELECT FROM protonbase.read_stream(NULL::note, 'readers');
SET ROLE regress_stream_owner;
SELECT protonbase.drop_stream('readers');

RESET ROLE;
DROP TABLE note;
DROP ROLE regress_stream_owner, regress_stream_reader;
