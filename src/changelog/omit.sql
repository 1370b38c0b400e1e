CREATE TABLE protonbase_store.needs (
    reader oid NOT NULL,
    relid oid NOT NULL,
    columns smallint[] NOT NULL
) USING heap;
COMMENT ON TABLE protonbase_store.needs IS 'the columns that a view reads of a table whose log may omit some';
CREATE INDEX needs_by_reader ON protonbase_store.needs (reader);

CREATE TABLE protonbase_store.omissions (
    relid oid PRIMARY KEY,
    widened xid8 NOT NULL,            -- the last transaction to make it log more columns, or 0
    has_no_key boolean NOT NULL,      -- it has no index on the primary key
    columns smallint[] NOT NULL,
    former smallint[] NOT NULL        -- the columns that rows before "widened" may lack
) USING heap;
COMMENT ON TABLE protonbase_store.omissions IS 'what a log leaves out, because nobody needs it';
