-- As for protonbase.versions(), there is a function for each form of the two instants.
DO $$
DECLARE
	forms CONSTANT text[] := '{text, timestamptz, numeric}';
	since text;
	until text;
BEGIN
	FOREACH since IN ARRAY forms LOOP
		FOREACH until IN ARRAY forms LOOP
			EXECUTE format($sql$
				CREATE FUNCTION protonbase.diff(anyelement, since %1$s, until %2$s %3$s)
					RETURNS TABLE (op text, data anyelement)
					LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_diff';
				COMMENT ON FUNCTION protonbase.diff(anyelement, %1$s, %2$s) IS
					'the net difference between the rows of a relation at two instants';
				$sql$, since, until, CASE WHEN until = 'text' THEN 'DEFAULT NULL' END);
		END LOOP;
	END LOOP;
END
$$;
