# A unique index that is newer than a refresh's snapshot is no key at that position.

setup
{
    CREATE TABLE t (id int NOT NULL, n int);
    INSERT INTO t VALUES (1, 1), (1, 2);
}
setup { CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS TABLE t; }
teardown { SET client_min_messages = warning; DROP TABLE t CASCADE; }

session a
step a_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step a_refresh { REFRESH MATERIALIZED VIEW v; }
step a_commit { COMMIT; }
step a_read { SELECT * FROM v ORDER BY id, n; }

session b
step b_insert { INSERT INTO t VALUES (2, 2); }
step b_delete { DELETE FROM t WHERE id = 1 AND n = 2; }
step b_index { CREATE UNIQUE INDEX ON t (id); }

permutation b_insert a_begin b_delete b_index a_refresh a_read a_commit a_refresh a_read
