-- See SinkState in sink/internal.h.
CREATE TABLE protonbase_store.sink_states (
    target oid PRIMARY KEY,
    ncolumns integer NOT NULL,
    stamp bigint NOT NULL
) USING heap;
ALTER TABLE protonbase_store.sink_states ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE protonbase_store.sink_states IS
    'for each sink, what its table was like when it was last made equal to the view';

CREATE FUNCTION protonbase.keep_sink() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_keep_sink';
GRANT EXECUTE ON FUNCTION protonbase.keep_sink TO PUBLIC;
COMMENT ON FUNCTION protonbase.keep_sink IS
    'the trigger that defines a sink, and refuses other writes to its table';

CREATE FUNCTION protonbase.create_sink(view regclass, target regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_create_sink';
COMMENT ON FUNCTION protonbase.create_sink IS
    'makes a table equal to a view, and has each refresh keep it so';

CREATE FUNCTION protonbase.drop_sink(view regclass, target regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_drop_sink';
COMMENT ON FUNCTION protonbase.drop_sink IS 'lets go of such a table, which keeps its rows';

CREATE VIEW protonbase.sinks AS
SELECT tgconstrrelid::regclass AS view_name, tgrelid::regclass AS target,
    ARRAY(SELECT v.attname
          FROM pg_attribute v JOIN pg_attribute t ON t.attname = v.attname
          WHERE v.attrelid = tgconstrrelid AND t.attrelid = tgrelid
              AND v.attnum > 0 AND NOT v.attisdropped
          ORDER BY v.attnum) AS columns
FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid JOIN pg_namespace n ON n.oid = pronamespace
WHERE nspname = 'protonbase' AND proname = 'keep_sink' AND tgparentid = 0;
GRANT SELECT ON protonbase.sinks TO PUBLIC;
COMMENT ON VIEW protonbase.sinks IS 'the tables that are kept equal to views';
COMMENT ON COLUMN protonbase.sinks.view_name IS 'the view';
COMMENT ON COLUMN protonbase.sinks.target IS 'the table';
COMMENT ON COLUMN protonbase.sinks.columns IS 'the columns that both have';
