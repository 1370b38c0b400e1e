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
