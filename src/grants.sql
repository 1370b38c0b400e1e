-- Writers and the owners of views run these, whatever the default privileges say.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA protonbase_store TO PUBLIC;
GRANT EXECUTE ON FUNCTION protonbase.row_hash, protonbase.key_hash TO PUBLIC;
REVOKE ALL ON FUNCTION protonbase_store.capture() FROM PUBLIC;
