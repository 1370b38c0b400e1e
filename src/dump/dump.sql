-- This stays empty, and open to whoever dumps or restores a database: see write.c.
CREATE TABLE protonbase.dumped_data (relation text, kind name, part integer, data text) USING heap;
GRANT SELECT, INSERT ON protonbase.dumped_data TO PUBLIC;
COMMENT ON TABLE protonbase.dumped_data IS
    'always empty: rows that no table holds pass through it into and out of a dump';
COMMENT ON COLUMN protonbase.dumped_data.relation IS 'the relation that they belong to';
COMMENT ON COLUMN protonbase.dumped_data.kind IS 'past rows, frozen rows or lookups';
COMMENT ON COLUMN protonbase.dumped_data.part IS 'which set of rows of that kind';
COMMENT ON COLUMN protonbase.dumped_data.data IS 'one row';

CREATE FUNCTION protonbase.data_to_dump()
    RETURNS TABLE (relation text, kind name, part integer, data text)
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'protonbase_data_to_dump';
GRANT EXECUTE ON FUNCTION protonbase.data_to_dump TO PUBLIC;
COMMENT ON FUNCTION protonbase.data_to_dump IS
    'the past, frozen and looked-up rows that you may read, for pg_dump';
SELECT pg_extension_config_dump('protonbase.dumped_data',
    'UNION ALL SELECT relation, kind, part, data FROM protonbase.data_to_dump()');

CREATE TABLE protonbase_store.restored_data (
    relid oid NOT NULL,  -- 0 until the relation is created
    kind name NOT NULL,
    part integer NOT NULL,
    restorer oid NOT NULL,
    relation text,       -- its name, until then
    data text NOT NULL
) USING heap;
COMMENT ON TABLE protonbase_store.restored_data IS 'rows from a dump that have yet to be taken up';
CREATE INDEX restored_data_by_item ON protonbase_store.restored_data (relid, kind, part);
ALTER TABLE protonbase_store.restored_data ENABLE ROW LEVEL SECURITY;

CREATE FUNCTION protonbase_store.restore_data() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'protonbase_restore_data';
COMMENT ON FUNCTION protonbase_store.restore_data IS 'puts aside a row of a dump';
CREATE TRIGGER restore_data BEFORE INSERT ON protonbase.dumped_data
    FOR EACH ROW EXECUTE FUNCTION protonbase_store.restore_data();
ALTER TABLE protonbase.dumped_data ENABLE ALWAYS TRIGGER restore_data;
