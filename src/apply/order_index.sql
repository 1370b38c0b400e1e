CREATE FUNCTION protonbase_store.is_long(VARIADIC "any") RETURNS boolean
	AS 'MODULE_PATHNAME', 'protonbase_is_long' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.is_long IS 'are these values too long for a btree entry?';
