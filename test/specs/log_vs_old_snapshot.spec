# TRUNCATE and ATTACH ignore snapshots, so under an older one a table and its log
# disagree.  A view refreshed from such a snapshot must come right again.

setup
{
	CREATE TABLE t (n int) PARTITION BY LIST (n);
	CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
	CREATE TABLE two AS SELECT 2 AS n;
	INSERT INTO t VALUES (1);
	CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS
		SELECT a.n FROM t a JOIN t b USING (n);
}
teardown { DROP TABLE t, two CASCADE; }

session other
step o_insert	{ INSERT INTO t VALUES (1); }
step o_truncate	{ TRUNCATE one; }
step o_attach	{ ALTER TABLE t ATTACH PARTITION two FOR VALUES IN (2); }

session refresher
step r_old		{ BEGIN ISOLATION LEVEL REPEATABLE READ; DO $$ BEGIN END $$; }
step r_begin	{ BEGIN; }
step r_truncate	{ TRUNCATE one; }
step r_refresh	{ REFRESH MATERIALIZED VIEW v; }
step r_commit	{ COMMIT; }
step r_show		{ SELECT array_agg(n ORDER BY n) AS rows FROM v; }

permutation o_insert r_old o_truncate r_refresh r_commit r_refresh r_show
permutation r_old o_attach r_refresh r_commit r_refresh r_show
permutation r_old o_insert r_truncate r_refresh r_commit r_refresh r_show

# ATTACH, which would not wait for a query, waits for a refresh.
permutation o_insert r_begin r_refresh o_attach r_commit r_refresh r_show
