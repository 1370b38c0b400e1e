-- Exact aggregates of floats, which take the place of the server's in a view's query.

CREATE FUNCTION protonbase_store.moments_combine(internal, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_moments_combine' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.moments_combine IS 'add up two sets of exact sums';

CREATE FUNCTION protonbase_store.moments_write(internal) RETURNS bytea
	AS 'MODULE_PATHNAME', 'protonbase_moments_write' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.moments_write IS 'pack a set of exact sums';

CREATE FUNCTION protonbase_store.moments_read(bytea, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_moments_read' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.moments_read IS 'unpack a set of exact sums';

CREATE FUNCTION protonbase_store.sums_step(internal, float8) RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_sums_step' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.sums_step IS 'add a value to exact sums';

CREATE FUNCTION protonbase_store.sums_undo(internal, float8) RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_sums_undo' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.sums_undo IS 'take a value out of exact sums';

CREATE AGGREGATE protonbase_store.float_sums(float8) (
	stype = internal, sspace = 320, sfunc = protonbase_store.sums_step,
	finalfunc = protonbase_store.moments_write,
	mstype = internal, msfunc = protonbase_store.sums_step,
	minvfunc = protonbase_store.sums_undo, mfinalfunc = protonbase_store.moments_write,
	parallel = safe, combinefunc = protonbase_store.moments_combine,
	serialfunc = protonbase_store.moments_write, deserialfunc = protonbase_store.moments_read);
COMMENT ON AGGREGATE protonbase_store.float_sums(float8) IS
	'the exact sum of floats';

CREATE FUNCTION protonbase_store.squares_step(internal, float8) RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_squares_step' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.squares_step IS 'add a value and its square to exact sums';

CREATE FUNCTION protonbase_store.squares_undo(internal, float8) RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_squares_undo' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.squares_undo IS 'take a value and its square out of exact sums';

CREATE AGGREGATE protonbase_store.float_squares(float8) (
	stype = internal, sspace = 384, sfunc = protonbase_store.squares_step,
	finalfunc = protonbase_store.moments_write,
	mstype = internal, msfunc = protonbase_store.squares_step,
	minvfunc = protonbase_store.squares_undo, mfinalfunc = protonbase_store.moments_write,
	parallel = safe, combinefunc = protonbase_store.moments_combine,
	serialfunc = protonbase_store.moments_write, deserialfunc = protonbase_store.moments_read);
COMMENT ON AGGREGATE protonbase_store.float_squares(float8) IS
	'the exact sums of floats and their squares';

CREATE FUNCTION protonbase_store.products_step(internal, float8, float8) RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_squares_step' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.products_step IS 'add a pair to exact sums';

CREATE FUNCTION protonbase_store.products_undo(internal, float8, float8) RETURNS internal
	AS 'MODULE_PATHNAME', 'protonbase_squares_undo' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.products_undo IS 'take a pair out of exact sums';

CREATE AGGREGATE protonbase_store.float_products(float8, float8) (
	stype = internal, sspace = 512, sfunc = protonbase_store.products_step,
	finalfunc = protonbase_store.moments_write,
	mstype = internal, msfunc = protonbase_store.products_step,
	minvfunc = protonbase_store.products_undo, mfinalfunc = protonbase_store.moments_write,
	parallel = safe, combinefunc = protonbase_store.moments_combine,
	serialfunc = protonbase_store.moments_write, deserialfunc = protonbase_store.moments_read);
COMMENT ON AGGREGATE protonbase_store.float_products(float8, float8) IS
	'the exact sums of pairs of floats, their squares and their products';

CREATE FUNCTION protonbase_store.float_result(integer, bytea) RETURNS float8
	AS 'MODULE_PATHNAME', 'protonbase_float_result' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.float_result IS 'a statistic from exact sums';
