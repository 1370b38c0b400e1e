\echo Use "CREATE EXTENSION protonbase_ivm" to load this file. \quit

-- Fails, and says what to set, unless the library was preloaded.
LOAD 'MODULE_PATHNAME';

CREATE SCHEMA protonbase;
COMMENT ON SCHEMA protonbase IS 'incremental materialized views, time travel and change streams';
GRANT USAGE ON SCHEMA protonbase TO PUBLIC;

-- No role is granted USAGE here, so even default privileges expose nothing.
CREATE SCHEMA protonbase_store;
COMMENT ON SCHEMA protonbase_store IS 'private catalog, change logs and operator state of protonbase_ivm';

