# The answer for an instant goes by commit time, whenever and however it is asked.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, s text) USING protonbase;
	INSERT INTO t VALUES (1, 'a'), (2, 'a');
}
teardown { DROP TABLE t; }

session writer
step w_begin	{ BEGIN; UPDATE t SET s = 'late' WHERE id = 2; }
step w_truncate	{ TRUNCATE t; }
step w_commit	{ COMMIT; }
step w_prepare	{ PREPARE TRANSACTION 'as_of_vs_writer'; }
step w_finish	{ COMMIT PREPARED 'as_of_vs_writer'; }

session reader
step r_update	{ UPDATE t SET s = 'b' WHERE id = 1; }
step r_begin	{ BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN END $$; }
step r_mark		{ DO $$ BEGIN PERFORM set_config('test.mark', clock_timestamp()::text, false); END $$; }
step r_past		{ SELECT * FROM protonbase.as_of(NULL::t, current_setting('test.mark')) ORDER BY id; }
step r_restore	{ UPDATE t SET s = t.s || ', was ' || p.s FROM protonbase.as_of(NULL::t, current_setting('test.mark')) p WHERE p.id = t.id RETURNING t.*; }
step r_commit	{ COMMIT; }

# A transaction that began before the instant and commits after it
permutation w_begin r_update r_mark r_past w_commit r_past
permutation w_begin w_prepare r_update r_mark r_past w_finish r_past

# A reader whose snapshot is older than the instant, or than a TRUNCATE
permutation r_begin w_begin w_commit r_mark r_past r_commit
permutation r_begin r_mark w_begin w_truncate r_past w_commit r_commit

# An UPDATE that waits for a writer keeps its row of the past
permutation r_mark w_begin r_restore w_commit
