# A change reaches the view once, after it commits, and nobody waits for a refresh.

setup
{
    CREATE TABLE t (id int, n int);
    INSERT INTO t VALUES (1, 1), (2, 1);
}
setup { CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS SELECT sum(n) FROM t; }
teardown { SET client_min_messages = warning; DROP TABLE t CASCADE; }

session writer
step w_begin { BEGIN; }
step w_100 { INSERT INTO t VALUES (3, 100); }
step w_update { UPDATE t SET n = n + 1000 WHERE id = 1; }
step w_savepoint { SAVEPOINT s; }
step w_undo { ROLLBACK TO s; }
step w_release { RELEASE s; }
step w_read { TABLE v; }
step w_vacuum { VACUUM ANALYZE t, v; }
step w_commit { COMMIT; }
step w_abort { ROLLBACK; }

session refresher
step r_begin { BEGIN; }
step r_10 { INSERT INTO t VALUES (4, 10); }
step r_full { SET LOCAL protonbase.refresh_strategy = full; }
step refresh { REFRESH MATERIALIZED VIEW v; }
step r_commit { COMMIT; }
step show { SELECT sum, action FROM v, protonbase.refresh_history ORDER BY refresh_id DESC LIMIT 1; }

# A transaction that began first commits last, or never.
permutation w_begin w_100 r_10 refresh show w_update refresh show w_commit refresh show
permutation w_begin w_100 r_10 refresh w_abort refresh show

# Subtransactions count with their parent.
permutation w_begin w_savepoint w_100 w_release w_savepoint w_update r_10 refresh show w_undo w_commit refresh show

# Write, refresh, write, with another writer in between.
permutation r_begin r_10 refresh w_100 r_10 refresh show r_10 r_commit refresh show

# Writers, readers and vacuum pass an open refresh, incremental or full.
permutation r_10 r_begin refresh w_update w_read w_vacuum r_commit w_read refresh show
permutation r_10 r_begin r_full refresh w_update w_read w_vacuum r_commit w_read refresh show
