-- As for protonbase.as_of(), there is a function for each form of the instant.
DO $$
DECLARE
	form text;
BEGIN
	FOREACH form IN ARRAY '{text, timestamptz, numeric}'::text[] LOOP
		EXECUTE format($sql$
			CREATE FUNCTION protonbase.restore(
				relations regclass[], instant %1$s, condition text DEFAULT 'true')
				RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_restore';
			COMMENT ON FUNCTION protonbase.restore(regclass[], %1$s, text) IS
				'puts the rows of tables back as they were at an instant, and counts those written';

			CREATE FUNCTION protonbase.restore(
				relation regclass, instant %1$s, condition text DEFAULT 'true')
				RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_restore';
			COMMENT ON FUNCTION protonbase.restore(regclass, %1$s, text) IS
				'puts the rows of a table back as they were at an instant, and counts those written';

			-- A bare literal would fit both of those alike, and this one better.
			CREATE FUNCTION protonbase.restore(
				relation text, instant %1$s, condition text DEFAULT 'true')
				RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_restore';
			COMMENT ON FUNCTION protonbase.restore(text, %1$s, text) IS
				'restore() for the name of a table, or for several in braces';
			$sql$, form);
	END LOOP;
END
$$;

-- No number is cast to xid8 by itself, and a bare literal needs text to choose.
DO $$
DECLARE
	form text;
BEGIN
	FOREACH form IN ARRAY '{xid8, bigint, text}'::text[] LOOP
		EXECUTE format($sql$
			CREATE FUNCTION protonbase.undo(xid %1$s, committed_at timestamptz DEFAULT NULL)
				RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_undo';
			COMMENT ON FUNCTION protonbase.undo(%1$s, timestamptz) IS
				'reverses a committed transaction in all tracked tables, and counts the rows written';
			$sql$, form);
	END LOOP;
END
$$;
