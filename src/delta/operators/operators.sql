-- Called only by the queries that a refresh builds.

-- The low cost puts this test before any other, which must never see a row that is not kept.
CREATE FUNCTION protonbase_store.is_kept(internal, oid, tid, record) RETURNS boolean
	AS 'MODULE_PATHNAME', 'protonbase_is_kept' LANGUAGE C STABLE STRICT COST 0.01;
COMMENT ON FUNCTION protonbase_store.is_kept IS 'was this row there at the previous refresh?';

CREATE FUNCTION protonbase_store.is_uncovered(internal, tid) RETURNS boolean
	AS 'MODULE_PATHNAME', 'protonbase_is_uncovered' LANGUAGE C STABLE STRICT COST 0.01;
COMMENT ON FUNCTION protonbase_store.is_uncovered IS 'do the pending changes leave this row as it is?';

CREATE FUNCTION protonbase_store.census_step(bigint[], integer) RETURNS bigint[]
	AS 'MODULE_PATHNAME', 'protonbase_census_step' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.census_step IS 'count one more value in a census';

CREATE FUNCTION protonbase_store.census_add(bigint[], bigint[]) RETURNS bigint[]
	AS 'MODULE_PATHNAME', 'protonbase_census_add' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.census_add IS 'the sum of two censuses';

CREATE AGGREGATE protonbase_store.census(integer) (
	sfunc = protonbase_store.census_step, combinefunc = protonbase_store.census_add,
	stype = bigint[], initcond = '{}', sspace = 64, parallel = safe);
COMMENT ON AGGREGATE protonbase_store.census(integer) IS 'how often each value occurs';

CREATE FUNCTION protonbase_store.bit_census_step(bigint[], bigint) RETURNS bigint[]
	AS 'MODULE_PATHNAME', 'protonbase_bit_census_step' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.bit_census_step IS 'count the one bits of one more value';

CREATE AGGREGATE protonbase_store.bit_census(bigint) (
	sfunc = protonbase_store.bit_census_step, combinefunc = protonbase_store.census_add,
	stype = bigint[], initcond = '{}', sspace = 256, parallel = safe);
COMMENT ON AGGREGATE protonbase_store.bit_census(bigint) IS 'how often each bit is set';

CREATE FUNCTION protonbase_store.census_bits(bigint[], bigint) RETURNS bigint
	AS 'MODULE_PATHNAME', 'protonbase_census_bits' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.census_bits IS 'bit_and, bit_or or bit_xor from a census of bits';

CREATE FUNCTION protonbase_store.numeric_class(numeric) RETURNS integer
	AS 'MODULE_PATHNAME', 'protonbase_numeric_class' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.numeric_class IS
	'the scale of a number; negative for NaN and the infinities';

CREATE FUNCTION protonbase_store.numeric_result(integer, bigint[], numeric, numeric)
	RETURNS numeric
	AS 'MODULE_PATHNAME', 'protonbase_numeric_result' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION protonbase_store.numeric_result IS
	'sum, average, variance or deviation from a census of classes and two sums';


CREATE FUNCTION protonbase_store.recall(internal, anyelement, VARIADIC "any")
	RETURNS SETOF anyelement
	AS 'MODULE_PATHNAME', 'protonbase_recall' LANGUAGE C STABLE ROWS 1;
COMMENT ON FUNCTION protonbase_store.recall IS 'the past, as a temporal join once found it';
