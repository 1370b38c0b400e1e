CREATE FUNCTION protonbase_store.access_method(internal) RETURNS table_am_handler
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'protonbase_access_method';
COMMENT ON FUNCTION protonbase_store.access_method IS
    'the handler of the access method protonbase';

CREATE ACCESS METHOD protonbase TYPE TABLE HANDLER protonbase_store.access_method;
COMMENT ON ACCESS METHOD protonbase IS 'heap storage that keeps a history of its rows';
