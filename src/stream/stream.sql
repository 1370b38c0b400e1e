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
				CREATE FUNCTION protonbase.changes(
					anyelement, since %1$s %3$s, until %2$s %4$s, mode text DEFAULT 'retract')
					RETURNS TABLE (op text, committed_at timestamptz, xid xid8, data anyelement)
					LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_changes';
				COMMENT ON FUNCTION protonbase.changes(anyelement, %1$s, %2$s, text) IS
					'the net effect of each transaction that committed in a period, in commit order';
				$sql$, since, until,
				CASE WHEN since = 'text' AND until = 'text' THEN 'DEFAULT NULL' END,
				CASE WHEN until = 'text' THEN 'DEFAULT NULL' END);
		END LOOP;
	END LOOP;
END
$$;

CREATE FUNCTION protonbase.refresh_inputs(anyelement, refresh_id bigint)
	RETURNS TABLE (op text, committed_at timestamptz, xid xid8, data anyelement)
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_refresh_inputs';
COMMENT ON FUNCTION protonbase.refresh_inputs IS 'the changes of one input that a refresh consumed';

CREATE FUNCTION protonbase.refresh_outputs(anyelement, refresh_id bigint)
	RETURNS TABLE (op text, committed_at timestamptz, xid xid8, data anyelement)
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_refresh_outputs';
COMMENT ON FUNCTION protonbase.refresh_outputs IS 'the rows that a refresh retracted from its view and added';

-- The C code reads these two tables as structs: see registry.c.
-- The first is public because whoever dumps or restores a database must reach it.
CREATE TABLE protonbase.stream_definitions (
	name name PRIMARY KEY,
	relation regclass NOT NULL,
	mode name NOT NULL
) USING heap;
SELECT pg_extension_config_dump('protonbase.stream_definitions', '');
GRANT SELECT ON protonbase.stream_definitions TO PUBLIC;
GRANT INSERT ON protonbase.stream_definitions TO pg_database_owner;
COMMENT ON TABLE protonbase.stream_definitions IS 'what pg_dump keeps of each stream; see protonbase.streams';
COMMENT ON COLUMN protonbase.stream_definitions.name IS 'the name of the stream';
COMMENT ON COLUMN protonbase.stream_definitions.relation IS 'the table or view that it reads';
COMMENT ON COLUMN protonbase.stream_definitions.mode IS 'retract, upsert or append';

CREATE TABLE protonbase_store.stream_cursors (
	name name PRIMARY KEY,
	reader oid NOT NULL,
	owner oid NOT NULL,
	read_until timestamptz NOT NULL,
	began_in xid8 NOT NULL
) USING heap;
COMMENT ON TABLE protonbase_store.stream_cursors IS
	'the owner of each stream, and how far it has been read';

CREATE FUNCTION protonbase.create_stream(
	name text, relation regclass, mode text DEFAULT 'retract', initial_rows boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_create_stream';
COMMENT ON FUNCTION protonbase.create_stream IS
	'creates a durable cursor over the changes of a table or view';

CREATE FUNCTION protonbase.read_stream(anyelement, name text, max_rows bigint DEFAULT NULL)
	RETURNS TABLE (op text, committed_at timestamptz, xid xid8, data anyelement)
	LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_read_stream';
COMMENT ON FUNCTION protonbase.read_stream IS
	'the next changes of a stream, which moves past them when the transaction commits';

CREATE FUNCTION protonbase.drop_stream(name text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_drop_stream';
COMMENT ON FUNCTION protonbase.drop_stream IS 'removes a stream';

CREATE FUNCTION protonbase_store.stream_backlog(name) RETURNS bigint
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'protonbase_stream_backlog';
COMMENT ON FUNCTION protonbase_store.stream_backlog IS 'pending_changes in protonbase.streams';

CREATE VIEW protonbase.streams AS
SELECT name::text AS stream_name, relation, mode::text, owner::regrole,
	nullif(read_until, '-infinity') AS read_until,
	protonbase_store.stream_backlog(name) AS pending_changes
FROM protonbase.stream_definitions LEFT JOIN protonbase_store.stream_cursors USING (name)
WHERE has_any_column_privilege(relation, 'SELECT') OR pg_has_role('pg_monitor', 'USAGE');
GRANT SELECT ON protonbase.streams TO PUBLIC;
COMMENT ON VIEW protonbase.streams IS 'the streams on relations that you may read, or all for pg_monitor';
COMMENT ON COLUMN protonbase.streams.stream_name IS 'the name of the stream';
COMMENT ON COLUMN protonbase.streams.relation IS 'the table or view that it reads';
COMMENT ON COLUMN protonbase.streams.mode IS 'retract, upsert or append';
COMMENT ON COLUMN protonbase.streams.owner IS 'the role that may read it; null after a restore';
COMMENT ON COLUMN protonbase.streams.read_until IS 'the commit time up to which it has been read';
COMMENT ON COLUMN protonbase.streams.pending_changes IS
	'the logged rows that it has yet to read; null if it has lost changes';

