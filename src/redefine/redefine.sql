CREATE FUNCTION protonbase.replace_query(view regclass, query text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_replace_query';
COMMENT ON FUNCTION protonbase.replace_query IS
    'give a materialized view another query, and keep all that is attached to it';

