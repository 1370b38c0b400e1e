-- Writers and the owners of views run these, whatever the default privileges say.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA protonbase_store TO PUBLIC;
GRANT EXECUTE ON FUNCTION protonbase.row_hash, protonbase.key_hash TO PUBLIC;
REVOKE ALL ON FUNCTION protonbase_store.capture() FROM PUBLIC;

-- With no policy, this keeps out even pg_read_all_data and pg_write_all_data.
ALTER TABLE protonbase_store.view_states ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.logs ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.members ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.breaks ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.cuts ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.commits ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.readers ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.needs ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.omissions ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.view_efforts ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.view_environments ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.refresh_history ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.stream_definitions ENABLE ROW LEVEL SECURITY;
ALTER TABLE protonbase_store.stream_cursors ENABLE ROW LEVEL SECURITY;
