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
				CREATE FUNCTION protonbase.transactions(anyelement, since %1$s %3$s, until %2$s %4$s)
					RETURNS TABLE (xid xid8, committed_at timestamptz, role text, application text, label text)
					LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_transactions';
				COMMENT ON FUNCTION protonbase.transactions(anyelement, %1$s, %2$s) IS
					'each transaction that changed a relation in a period, and who made it';
				$sql$, since, until,
				CASE WHEN since = 'text' AND until = 'text' THEN 'DEFAULT NULL' END,
				CASE WHEN until = 'text' THEN 'DEFAULT NULL' END);
		END LOOP;
	END LOOP;
END
$$;

