# Writers of a view with refresh_on_commit queue as they commit, and each sees the last.

setup
{
	CREATE TABLE l (k int);
	CREATE TABLE r (k int);
	CREATE MATERIALIZED VIEW up WITH (refresh_mode = incremental) AS SELECT k FROM l JOIN r USING (k);
	CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental, refresh_on_commit) AS
		SELECT count(*) FROM up;
	CREATE MATERIALIZED VIEW later WITH (refresh_mode = incremental) AS SELECT count(*) FROM r;
}
teardown { SET client_min_messages = warning; DROP TABLE l, r CASCADE; }

session a
step a_write		{ BEGIN; INSERT INTO l VALUES (1); }
step a_serializable	{ BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO l VALUES (1); }
step a_refresh		{ REFRESH MATERIALIZED VIEW up; }
step a_truncate		{ TRUNCATE l; }
step a_commit		{ COMMIT; }
step a_rollback		{ ROLLBACK; }
step a_enable		{ ALTER MATERIALIZED VIEW later SET (refresh_on_commit); }

session b
step b_write		{ BEGIN; INSERT INTO r VALUES (1); }
step b_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO r VALUES (1); }
step b_serializable	{ BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO r VALUES (1); }
step b_commit		{ COMMIT; }
step pairs			{ SELECT * FROM v; }
step later			{ SELECT * FROM later; }

# Neither writer's snapshot has the other's half of the pair.
permutation a_write b_write a_commit b_commit pairs
permutation a_write b_repeatable a_commit b_commit pairs
permutation a_serializable b_serializable a_commit b_commit pairs

# Only the commit waits.
permutation a_write a_refresh b_repeatable b_commit a_commit pairs
permutation a_write a_refresh b_repeatable b_commit a_rollback pairs

# A commit that waits for TRUNCATE holds no lock that TRUNCATE's own commit needs.
permutation a_write a_truncate b_write b_commit a_commit pairs

# Turning the option on waits for writers that may not have heard of it.
permutation b_write a_enable b_commit later
