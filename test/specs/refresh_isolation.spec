# Above READ COMMITTED a refresh uses the transaction's snapshot, unless the view is past it.

setup
{
    CREATE TABLE t (id int, n int);
    INSERT INTO t VALUES (1, 1), (2, 1);
}
setup { CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS SELECT sum(n) FROM t; }
teardown { SET client_min_messages = warning; DROP TABLE t CASCADE; }

session a
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE v; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE v; }
step a_write { INSERT INTO t VALUES (3, 10); }
step a_refresh { REFRESH MATERIALIZED VIEW v; }
step a_read { TABLE v; }
step a_commit { COMMIT; }

session b
step b_begin { BEGIN; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_write { INSERT INTO t VALUES (4, 100); }
step b_truncate { TRUNCATE t; INSERT INTO t VALUES (1, 7); }
step b_refresh { REFRESH MATERIALIZED VIEW v; }
step b_full { SET protonbase.refresh_strategy = full; REFRESH MATERIALIZED VIEW v; RESET ALL; }
step b_commit { COMMIT; }
step show { SELECT sum, action FROM v, protonbase.refresh_history ORDER BY refresh_id DESC LIMIT 1; }

# What commits after the snapshot stays pending.
permutation repeatable b_write a_write a_refresh a_read a_commit b_refresh show
permutation serializable b_write a_write a_refresh a_read a_commit b_refresh show

# Another refresh has moved the view on; one that found nothing to do has not.
permutation repeatable b_write b_refresh a_refresh a_commit show
permutation b_write b_begin b_refresh serializable a_refresh b_commit a_commit show
permutation repeatable b_refresh a_write a_refresh a_commit show

# An old snapshot keeps the old rows, even across a full refresh.
permutation repeatable b_write b_full a_read a_commit a_read

# TRUNCATE ignores snapshots.
permutation repeatable b_truncate a_refresh a_commit b_refresh show

# Serializable writers do not conflict through the change log.
permutation serializable b_serializable a_write b_write a_write b_commit a_commit b_refresh show
