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
CREATE TABLE protonbase_store.stream_definitions (
	name name PRIMARY KEY,
	relation regclass NOT NULL,
	mode name NOT NULL
) USING heap;
REVOKE ALL ON protonbase_store.stream_definitions FROM PUBLIC;
CREATE INDEX stream_definitions_by_relation ON protonbase_store.stream_definitions (relation);
COMMENT ON TABLE protonbase_store.stream_definitions IS 'what a dump keeps of each stream';

CREATE TABLE protonbase_store.stream_cursors (
	name name PRIMARY KEY,
	reader oid NOT NULL,
	owner oid NOT NULL,
	read_until timestamptz NOT NULL,
	began_in xid8 NOT NULL
) USING heap;
CREATE INDEX stream_cursors_by_reader ON protonbase_store.stream_cursors (reader);
COMMENT ON TABLE protonbase_store.stream_cursors IS
	'the owner of each stream, and how far it has been read';

-- This stays empty, and open to whoever dumps or restores a database: see dump.c.
CREATE TABLE protonbase.stream_definitions (name name, relation text, mode name) USING heap;
GRANT SELECT, INSERT ON protonbase.stream_definitions TO PUBLIC;
COMMENT ON TABLE protonbase.stream_definitions IS
	'always empty: streams pass through it into and out of a dump; see protonbase.streams';
COMMENT ON COLUMN protonbase.stream_definitions.name IS 'the name of the stream';
COMMENT ON COLUMN protonbase.stream_definitions.relation IS 'the table or view that it reads';
COMMENT ON COLUMN protonbase.stream_definitions.mode IS 'retract, upsert or append';

CREATE FUNCTION protonbase.visible_streams() RETURNS TABLE (name name, relation regclass, mode name)
	LANGUAGE c STABLE ROWS 10 AS 'MODULE_PATHNAME', 'protonbase_visible_streams';
GRANT EXECUTE ON FUNCTION protonbase.visible_streams TO PUBLIC;
COMMENT ON FUNCTION protonbase.visible_streams IS 'the rows behind protonbase.streams, for pg_dump';
SELECT pg_extension_config_dump('protonbase.stream_definitions',
	'UNION ALL SELECT name, relation::pg_catalog.text, mode FROM protonbase.visible_streams()');

CREATE FUNCTION protonbase_store.restore_stream() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_restore_stream';
COMMENT ON FUNCTION protonbase_store.restore_stream IS 'defines a stream from its row in a dump';
CREATE TRIGGER restore_stream BEFORE INSERT ON protonbase.stream_definitions
	FOR EACH ROW EXECUTE FUNCTION protonbase_store.restore_stream();
ALTER TABLE protonbase.stream_definitions ENABLE ALWAYS TRIGGER restore_stream;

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

CREATE VIEW protonbase.streams WITH (security_barrier) AS
SELECT name::text AS stream_name, relation, mode::text, owner::regrole,
	nullif(read_until, '-infinity') AS read_until,
	protonbase_store.stream_backlog(name) AS pending_changes
FROM protonbase.visible_streams() LEFT JOIN protonbase_store.stream_cursors USING (name);
GRANT SELECT ON protonbase.streams TO PUBLIC;
COMMENT ON VIEW protonbase.streams IS
	'your streams and those on relations that you may read, or all for pg_monitor';
COMMENT ON COLUMN protonbase.streams.stream_name IS 'the name of the stream';
COMMENT ON COLUMN protonbase.streams.relation IS 'the table or view that it reads';
COMMENT ON COLUMN protonbase.streams.mode IS 'retract, upsert or append';
COMMENT ON COLUMN protonbase.streams.owner IS 'the role that may read it; null after a restore';
COMMENT ON COLUMN protonbase.streams.read_until IS 'the commit time up to which it has been read';
COMMENT ON COLUMN protonbase.streams.pending_changes IS
	'the logged rows that it has yet to read; null if it has lost changes';

