# Each change reaches one committed reader of a stream, whatever order commits take.

setup
{
	CREATE TABLE t (n int) USING heap;
	CREATE FUNCTION next_batch(max_rows int DEFAULT NULL) RETURNS int[] LANGUAGE plpgsql AS $$
	BEGIN
		RETURN ARRAY(SELECT (data).n FROM protonbase.read_stream(NULL::t, 's', max_rows));
	END $$;
}
teardown
{
	DROP FUNCTION next_batch;
	DROP TABLE t;
}

session a
step a_begin	{ BEGIN; }
step a_insert	{ INSERT INTO t VALUES (1); }
step a_read		{ SELECT next_batch(); }
step a_commit	{ COMMIT; }
step a_rollback	{ ROLLBACK; }

session b
step b_create	{ DO $$ BEGIN PERFORM protonbase.create_stream('s', 't'); END $$; }
step b_initial	{ DO $$ BEGIN PERFORM protonbase.create_stream('s', 't', initial_rows => true); END $$; }
step b_begin	{ BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN END $$; }
step b_insert	{ INSERT INTO t VALUES (2); }
step b_read		{ SELECT next_batch(); }
step b_read_one	{ SELECT next_batch(1); }
step b_drop		{ SELECT protonbase.drop_stream('s'); }
step b_commit	{ COMMIT; }

# The first to write commits last
permutation b_create a_begin a_insert b_insert b_read a_commit b_read b_read
permutation b_create a_begin a_insert b_insert a_commit b_read_one b_read_one b_read

# Two readers at once
permutation b_create b_insert a_begin a_read b_read a_commit
permutation b_create b_insert a_begin a_read b_read a_rollback
permutation b_create b_insert b_begin a_read b_read b_commit

# A writer in flight is in the initial rows or in the changes, never both
permutation b_initial a_begin a_insert b_read a_commit b_read
permutation b_initial b_read a_begin a_insert b_read a_commit b_read

# Dropping waits for a reader
permutation b_create b_insert a_begin a_read b_drop a_commit a_read
