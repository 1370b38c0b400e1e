CREATE TABLE protonbase_store.filled_columns (
    relid oid,
    attnum integer,
    xid xid8 NOT NULL,               -- 0 if it came with a dump
    filled_at timestamptz NOT NULL,  -- the transaction's commit time counts, if it has one
    PRIMARY KEY (relid, attnum)
) USING heap;
COMMENT ON TABLE protonbase_store.filled_columns IS
    'the columns that were added to a tracked table with a value of its own for each row';
ALTER TABLE protonbase_store.filled_columns ENABLE ROW LEVEL SECURITY;
