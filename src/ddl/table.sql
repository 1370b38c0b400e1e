-- This names views and streams, so it comes after both.
CREATE VIEW protonbase.tables AS
SELECT t.table_name, t.capture, t.history_retention, t.history_since, t.log_bytes,
       coalesce(r.readers, '{}') AS readers, coalesce(r.held_by, '{}') AS held_by
FROM protonbase_store.tracked_tables() t,
     LATERAL (SELECT array_agg(name ORDER BY name) AS readers,
                     array_agg(name ORDER BY name) FILTER (WHERE reader = ANY (t.held_by)) AS held_by
              FROM (SELECT u.reader,
                           coalesce((SELECT 'stream ' || s.name::text COLLATE "default"
                                     FROM protonbase_store.stream_cursors s WHERE s.reader = u.reader),
                                    u.reader::regclass::text) AS name
                    FROM unnest(t.readers) u (reader)
                    OFFSET 0) named) r;
GRANT SELECT ON protonbase.tables TO PUBLIC;

COMMENT ON VIEW protonbase.tables IS
    'the relations that have a change log: those that you may read, or all for pg_monitor';
COMMENT ON COLUMN protonbase.tables.table_name IS 'the table or materialized view';
COMMENT ON COLUMN protonbase.tables.capture IS
    'what writes the log: triggers, access method or refresh; dormant until a view is populated';
COMMENT ON COLUMN protonbase.tables.history_retention IS 'how long history is kept';
COMMENT ON COLUMN protonbase.tables.history_since IS 'the earliest instant that time travel can read';
COMMENT ON COLUMN protonbase.tables.log_bytes IS 'the size of the log, with its indexes';
COMMENT ON COLUMN protonbase.tables.readers IS 'the views and streams that read the log';
COMMENT ON COLUMN protonbase.tables.held_by IS
    'the readers with changes still to read, which pruning keeps for them';
