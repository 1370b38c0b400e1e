-- See FrozenRecord in frozen/frozen.h.
CREATE TABLE protonbase_store.frozen_views (
    view oid PRIMARY KEY,
    horizon timestamptz NOT NULL,
    purged timestamptz NOT NULL,
    late_changes bigint NOT NULL,
    late_inserts bigint NOT NULL,
    last_late_at timestamptz NOT NULL,
    discrepancy bigint NOT NULL,
    condition text NOT NULL
) USING heap;
COMMENT ON TABLE protonbase_store.frozen_views IS 'one row for each view with a frozen_where';
ALTER TABLE protonbase_store.frozen_views ENABLE ROW LEVEL SECURITY;
