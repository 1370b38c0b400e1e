
-- Anonymous records in the state of a recursion.

CREATE FUNCTION protonbase_store.pack_records("any") RETURNS bytea
	AS 'MODULE_PATHNAME', 'protonbase_pack_records' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.pack_records IS 'a record, or an array of them, in a form to store';

CREATE FUNCTION protonbase_store.unpack_records(bytea, internal) RETURNS record
	AS 'MODULE_PATHNAME', 'protonbase_unpack_records' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.unpack_records IS 'the reverse of pack_records';

CREATE FUNCTION protonbase_store.search_depth(internal) RETURNS bigint
	AS 'MODULE_PATHNAME', 'protonbase_search_depth' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.search_depth IS 'the depth in a record of SEARCH BREADTH FIRST';
