CREATE FUNCTION protonbase.explain_rewrite(query text)
    RETURNS TABLE (view_name regclass, used boolean, reason text)
    LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'protonbase_explain_rewrite';
COMMENT ON FUNCTION protonbase.explain_rewrite IS
    'each view with query_rewrite over the tables of a query, and why it answers the query or not';
