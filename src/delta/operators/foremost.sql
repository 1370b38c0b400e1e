-- Called only by the queries that a refresh builds.

CREATE FUNCTION protonbase_store.foremost_step(internal, anynonarray, boolean, boolean)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_foremost_step' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.foremost_step IS 'keep a value if it is among the foremost';

CREATE FUNCTION protonbase_store.foremost_combine(internal, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_foremost_combine' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.foremost_combine IS 'the foremost values of two sets';

CREATE FUNCTION protonbase_store.foremost_write(internal) RETURNS bytea
	AS 'MODULE_PATHNAME', 'protonbase_foremost_write' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.foremost_write IS 'foremost values, for another process';

CREATE FUNCTION protonbase_store.foremost_read(bytea, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_foremost_read' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.foremost_read IS 'foremost values, from another process';

CREATE FUNCTION protonbase_store.foremost_final(internal, anynonarray, boolean, boolean)
	RETURNS anyarray
	AS 'MODULE_PATHNAME', 'protonbase_foremost_final' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.foremost_final IS 'foremost values, as an array';

CREATE AGGREGATE protonbase_store.foremost(anynonarray, boolean, boolean) (
	stype = internal, sspace = 256, sfunc = protonbase_store.foremost_step,
	finalfunc = protonbase_store.foremost_final, finalfunc_extra,
	parallel = safe, combinefunc = protonbase_store.foremost_combine,
	serialfunc = protonbase_store.foremost_write, deserialfunc = protonbase_store.foremost_read);
COMMENT ON AGGREGATE protonbase_store.foremost(anynonarray, boolean, boolean) IS
	'the lowest or highest few values';
