CREATE FUNCTION protonbase.row_hash(VARIADIC "any") RETURNS integer
	AS 'MODULE_PATHNAME', 'protonbase_row_hash' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase.row_hash IS
	'hash of the binary images of its arguments; indexes views that expose no key';

CREATE FUNCTION protonbase.key_hash(VARIADIC "any") RETURNS integer
	AS 'MODULE_PATHNAME', 'protonbase_key_hash' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase.key_hash IS
	'hash that is the same for equal arguments; indexes group keys of any length';

