CREATE FUNCTION protonbase_store.check_timeless(anyelement, integer, text[])
	RETURNS anyelement
	AS 'MODULE_PATHNAME', 'protonbase_check_timeless' LANGUAGE C STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.check_timeless IS
	'its argument, unless a date or time parsed from that would depend on the clock';

