\echo Use "ALTER EXTENSION protonbase_ivm UPDATE" to load this file. \quit

-- The library of 1.0 would refuse every write to a tracked table after this script.
DO $$
BEGIN
    IF pg_catalog.current_setting('protonbase.library_version', true) IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the server still runs version 1.0 of the protonbase_ivm library',
            HINT = 'Restart the server, then run ALTER EXTENSION protonbase_ivm UPDATE again.';
    END IF;
END
$$;

CREATE TABLE protonbase_store.cuts (
    relid oid NOT NULL,
    victim oid NOT NULL,  -- one reader, relid for just its history, or 0 for all
    xid xid8 NOT NULL,
    cut_at timestamptz NOT NULL,
    cause text NOT NULL
) USING heap;
COMMENT ON TABLE protonbase_store.cuts IS 'why each log last lost changes';
CREATE INDEX cuts_by_relid ON protonbase_store.cuts (relid);
ALTER TABLE protonbase_store.cuts ENABLE ROW LEVEL SECURITY;

-- Setting a table's retention again stores it in a spelling that needs no quotes.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('ALTER TABLE %s SET (history_retention = %L)', c.oid::regclass, option_value)
        FROM pg_class c, pg_options_to_table(reloptions)
        WHERE relkind IN ('r', 'p') AND option_name = 'history_retention'
        ORDER BY c.oid
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;

CREATE INDEX readers_by_input ON protonbase_store.readers USING gin (inputs)
    WITH (fastupdate = off);

CREATE FUNCTION protonbase_store.recall(internal, anyelement, VARIADIC "any")
	RETURNS SETOF anyelement
	AS 'MODULE_PATHNAME', 'protonbase_recall' LANGUAGE C STABLE ROWS 1;
COMMENT ON FUNCTION protonbase_store.recall IS 'the past, as a temporal join once found it';
GRANT EXECUTE ON FUNCTION protonbase_store.recall TO PUBLIC;

CREATE FUNCTION protonbase_store.check_timeless(anyelement, integer) RETURNS anyelement
	AS 'MODULE_PATHNAME', 'protonbase_check_timeless' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.check_timeless IS
	'its argument, unless a date or time parsed from that would depend on the clock';
GRANT EXECUTE ON FUNCTION protonbase_store.check_timeless TO PUBLIC;

CREATE TABLE protonbase_store.view_environments (
    view oid PRIMARY KEY,
    checksum bigint NOT NULL
) USING heap;
COMMENT ON TABLE protonbase_store.view_environments IS
    'for each view, a checksum of the collations, files and functions that its rows were made with';
ALTER TABLE protonbase_store.view_environments ENABLE ROW LEVEL SECURITY;
