CREATE TABLE protonbase_store.exclusions (
    relid oid PRIMARY KEY,
    scrubbed_until timestamptz NOT NULL,  -- the log has no such values of commits up to then
    columns text NOT NULL
) USING heap;
COMMENT ON TABLE protonbase_store.exclusions IS 'the columns that each relation keeps out of history';
ALTER TABLE protonbase_store.exclusions ENABLE ROW LEVEL SECURITY;
