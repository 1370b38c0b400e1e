CREATE FUNCTION protonbase.translate(sql text) RETURNS text
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'protonbase_translate';
COMMENT ON FUNCTION protonbase.translate IS
	'the text with each FOR SYSTEM_TIME clause replaced by its function form';

-- An instant is text, a timestamptz or a number, and each function takes all three.
-- Where a period may be left open, the text form has the default.
DO $$
DECLARE
	forms CONSTANT text[] := '{text, timestamptz, numeric}';
	since text;
	until text;
BEGIN
	FOREACH since IN ARRAY forms LOOP
		EXECUTE format($sql$
			CREATE FUNCTION protonbase.as_of(anyelement, instant %1$s) RETURNS SETOF anyelement
				LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_as_of';
			COMMENT ON FUNCTION protonbase.as_of(anyelement, %1$s) IS
				'the rows that a table held at an instant';

			CREATE PROCEDURE protonbase.set_local_as_of(instant %1$s)
				LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_set_local_as_of';
			COMMENT ON PROCEDURE protonbase.set_local_as_of(%1$s) IS
				'sets protonbase.as_of until the transaction ends';
			$sql$, since);

		FOREACH until IN ARRAY forms LOOP
			EXECUTE format($sql$
				CREATE FUNCTION protonbase.versions(
					anyelement, since %1$s %3$s, until %2$s %4$s, include_until boolean DEFAULT true)
					RETURNS TABLE (valid_from timestamptz, valid_to timestamptz, data anyelement)
					LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_versions';
				COMMENT ON FUNCTION protonbase.versions(anyelement, %1$s, %2$s, boolean) IS
					'the rows that a table held at any time in a period, and for how long';
				$sql$, since, until,
				CASE WHEN since = 'text' AND until = 'text' THEN 'DEFAULT NULL' END,
				CASE WHEN until = 'text' THEN 'DEFAULT NULL' END);
		END LOOP;
	END LOOP;
END
$$;

-- Markers in query trees; see prepare.c.
CREATE FUNCTION protonbase_store.past_rows(anyelement, "any") RETURNS SETOF anyelement
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_planned_away';
COMMENT ON FUNCTION protonbase_store.past_rows IS 'marks a read of the past in a query tree';
CREATE FUNCTION protonbase_store.session_rows(anyelement, boolean) RETURNS SETOF anyelement
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_planned_away';
COMMENT ON FUNCTION protonbase_store.session_rows IS
	'marks a read under protonbase.as_of in a query tree';

-- Brackets around a policy; see session.c.
CREATE FUNCTION protonbase_store.enter_policy() RETURNS integer
	LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_enter_policy';
COMMENT ON FUNCTION protonbase_store.enter_policy IS 'lets a row security policy read the present';
CREATE FUNCTION protonbase_store.leave_policy(integer, boolean) RETURNS boolean
	LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_leave_policy';
COMMENT ON FUNCTION protonbase_store.leave_policy IS 'ends what enter_policy began';

