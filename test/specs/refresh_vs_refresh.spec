# Refreshes of one view queue, and the second takes all that committed while it waited.

setup
{
    CREATE TABLE t (id int, n int);
    INSERT INTO t VALUES (1, 1), (2, 1);
}
setup { CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS SELECT sum(n) FROM t; }
teardown { SET client_min_messages = warning; DROP TABLE t CASCADE; }

session a
step a_write { UPDATE t SET n = 5 WHERE id = 1; }
step a_begin { BEGIN; }
step a_refresh { REFRESH MATERIALIZED VIEW v; }
step a_empty { REFRESH MATERIALIZED VIEW v WITH NO DATA; }
step a_plain { ALTER MATERIALIZED VIEW v RESET (refresh_mode); }
step a_drop { DROP MATERIALIZED VIEW v; }
step a_truncate { TRUNCATE t; INSERT INTO t VALUES (1, 7); }
step a_commit { COMMIT; }
step a_abort { ROLLBACK; }

session b
step b_refresh { REFRESH MATERIALIZED VIEW v; }
step b_read { TABLE v; }
step show { SELECT sum, action FROM v, protonbase.refresh_history ORDER BY refresh_id DESC LIMIT 1; }

session c
step c_write { INSERT INTO t VALUES (3, 100); }

permutation a_write a_begin a_refresh b_refresh a_commit show
permutation a_write a_begin a_refresh b_refresh a_abort show
permutation a_write a_begin a_refresh b_refresh c_write a_commit show

# The view or its table becomes something else while a refresh waits.
permutation a_write a_begin a_empty b_refresh a_commit show
permutation a_write a_begin a_plain b_refresh a_commit b_read
permutation a_write a_begin a_drop b_refresh a_commit
permutation a_write a_begin a_truncate b_refresh a_commit show
