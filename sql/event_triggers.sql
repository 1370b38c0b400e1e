-- Event triggers see each statement once, and none of our own objects.
CREATE TABLE t (n int);
CREATE FUNCTION report() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% % %', tg_event, tg_tag, CASE tg_event
        WHEN 'ddl_command_end' THEN
            (SELECT array_agg(DISTINCT object_identity) FROM pg_event_trigger_ddl_commands())
        WHEN 'sql_drop' THEN
            (SELECT array_agg(object_identity) FROM pg_event_trigger_dropped_objects() WHERE original)
        ELSE '{}' END;
END $$;
CREATE EVENT TRIGGER at_start ON ddl_command_start EXECUTE FUNCTION report();
CREATE EVENT TRIGGER at_end ON ddl_command_end EXECUTE FUNCTION report();
CREATE EVENT TRIGGER at_drop ON sql_drop EXECUTE FUNCTION report();

CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS SELECT n, avg(n) FROM t GROUP BY n;
INSERT INTO t VALUES (1);
REFRESH MATERIALIZED VIEW v;
ALTER MATERIALIZED VIEW v SET (refresh_mode = full);
ALTER MATERIALIZED VIEW v SET (refresh_mode = auto);
REFRESH MATERIALIZED VIEW v;
REFRESH MATERIALIZED VIEW v WITH NO DATA;
REFRESH MATERIALIZED VIEW v;
DROP MATERIALIZED VIEW v;
CREATE SCHEMA s CREATE TABLE u (a int, b int) WITH (history_retention = '1h');
ALTER TABLE s.u DROP b, SET (history_retention = '2h');
DROP SCHEMA s CASCADE;
DROP EVENT TRIGGER at_start, at_end, at_drop;

-- One that alters each new view finds it complete; one that fails undoes the refresh.
CREATE OR REPLACE FUNCTION report() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    IF tg_tag = 'CREATE MATERIALIZED VIEW' THEN
        RAISE NOTICE 'rows: %', (SELECT count(*) FROM v);
        ALTER MATERIALIZED VIEW v RENAME TO renamed;
    ELSIF tg_tag = 'REFRESH MATERIALIZED VIEW' THEN
        RAISE 'not today';
    END IF;
END $$;
CREATE EVENT TRIGGER at_end ON ddl_command_end EXECUTE FUNCTION report();
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS TABLE t;
INSERT INTO t VALUES (2);
REFRESH MATERIALIZED VIEW renamed;
TABLE renamed;
DROP EVENT TRIGGER at_end;
REFRESH MATERIALIZED VIEW renamed;
SELECT action, rows_inserted FROM protonbase.refresh_history;

DROP TABLE t CASCADE;
DROP FUNCTION report;
