CREATE FUNCTION protonbase.fresh(anyelement) RETURNS SETOF anyelement
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_fresh';
COMMENT ON FUNCTION protonbase.fresh IS 'the rows that the query of a materialized view would give now';
