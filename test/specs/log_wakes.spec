# The first refresh of a view made WITH NO DATA switches capture on.  It waits for
# writers that logged nothing, and no writer waits for it.

setup
{
	CREATE TABLE t (n int);
	CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS TABLE t WITH NO DATA;
}
teardown { DROP TABLE t CASCADE; }

session early
step e_write	{ BEGIN; INSERT INTO t VALUES (1); }
step e_commit	{ COMMIT; }

session late
step l_write	{ INSERT INTO t VALUES (2); }

session refresher
step r_begin	{ BEGIN; }
step r_refresh	{ REFRESH MATERIALIZED VIEW v; }
step r_commit	{ COMMIT; }
step r_show		{ SELECT (SELECT array_agg(n ORDER BY n) FROM v) AS rows, action
				  FROM protonbase.refresh_history ORDER BY refresh_id DESC LIMIT 1; }

permutation e_write r_begin r_refresh l_write e_commit r_show l_write r_commit r_refresh r_show
