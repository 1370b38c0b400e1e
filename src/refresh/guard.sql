-- See refresh/guard.c.
CREATE TABLE protonbase_store.view_efforts (
    view oid PRIMARY KEY,
    effort float8 NOT NULL,
    size float8 NOT NULL,
    dear_changes bigint NOT NULL,
    brief_tries integer NOT NULL
) USING heap;
COMMENT ON TABLE protonbase_store.view_efforts IS
    'for each view, what recomputing it took, and which change took longer';
