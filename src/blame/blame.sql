-- As for protonbase.as_of(), there is a function for each form of the instant.
DO $$
DECLARE
	since text;
BEGIN
	FOREACH since IN ARRAY '{text, timestamptz, numeric}'::text[] LOOP
		EXECUTE format($sql$
			CREATE FUNCTION protonbase.blame(anyelement, condition text, since %1$s %2$s)
				RETURNS TABLE (xid xid8, committed_at timestamptz, table_name regclass, op text, data text)
				LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_blame';
			COMMENT ON FUNCTION protonbase.blame(anyelement, text, %1$s) IS
				'the changes to base tables that changed the rows of a view that meet a condition';
			$sql$, since, CASE WHEN since = 'text' THEN 'DEFAULT NULL' END);
	END LOOP;
END
$$;

