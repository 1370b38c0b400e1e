-- Writers and the owners of views run these, whatever the default privileges say.
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA protonbase_store TO PUBLIC;
REVOKE ALL ON FUNCTION protonbase_store.capture() FROM PUBLIC;
