# A view that is created, converted or first filled beside a writer gets its row once.

setup { CREATE TABLE t (n int); }
teardown { SET client_min_messages = warning; DROP TABLE t CASCADE; }

session writer
step w_begin { BEGIN; }
step w_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step w_write { INSERT INTO t VALUES (7); }
step w_commit { COMMIT; }

session creator
step c_begin { BEGIN; }
step c_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step create { CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS TABLE t; }
step create_empty { CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS TABLE t WITH NO DATA; }
step create_plain { CREATE MATERIALIZED VIEW v AS TABLE t; }
step create_other { CREATE MATERIALIZED VIEW other WITH (refresh_mode = incremental) AS TABLE t; }
step convert { ALTER MATERIALIZED VIEW v SET (refresh_mode = incremental); }
step c_commit { COMMIT; }
step refresh { REFRESH MATERIALIZED VIEW v; }
step read { TABLE v; }

permutation w_begin w_write create w_commit read refresh read
permutation w_begin w_write c_repeatable create w_commit c_commit refresh read
permutation c_repeatable w_write create c_commit refresh read
permutation c_begin create w_write c_commit refresh read
permutation w_snapshot create w_write w_commit refresh read
permutation create_empty w_begin w_write refresh w_commit read refresh read
permutation create_plain w_begin w_write convert w_commit refresh read

# On a table that is tracked already, neither waits.
permutation create_other w_begin w_write create w_commit refresh read
