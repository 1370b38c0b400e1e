# A key is added after a refresh has taken its snapshot, in which two rows still share it.
# The next refresh must not take the deleted one for the only row with that key.

setup
{
    CREATE TABLE t (id int NOT NULL, n int);
    INSERT INTO t VALUES (1, 1);
    CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS TABLE t;
}
setup { INSERT INTO t VALUES (1, 2); }
teardown { DROP TABLE t CASCADE; }

session refresher
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step refresh { REFRESH MATERIALIZED VIEW v; }
step commit { COMMIT; }
step look { SELECT * FROM v ORDER BY n; }

session dba
step deduplicate { DELETE FROM t WHERE n = 1; CREATE UNIQUE INDEX ON t (id); }

permutation snapshot deduplicate refresh commit look refresh look
