-- Rows enter and leave as time passes, though no table changes.
CREATE TABLE event (name text, at timestamptz);
CREATE MATERIALIZED VIEW upcoming WITH (refresh_mode = incremental) AS
    SELECT name FROM event WHERE at > now();
CREATE MATERIALIZED VIEW past WITH (refresh_mode = incremental) AS
    SELECT count(*) FROM event WHERE at BETWEEN current_date - 7 AND current_timestamp;

-- The instant lies just after this transaction's now(), and so before the next one's.
BEGIN;
INSERT INTO event VALUES ('soon', now() + interval '1 microsecond'), ('later', 'infinity');
REFRESH MATERIALIZED VIEW upcoming;
REFRESH MATERIALIZED VIEW past;
COMMIT;
SELECT (SELECT string_agg(name, ', ' ORDER BY name) FROM upcoming), * FROM past;
SELECT * FROM protonbase.verify('upcoming');

REFRESH MATERIALIZED VIEW upcoming;
REFRESH MATERIALIZED VIEW past;
SELECT (SELECT string_agg(name, ', ' ORDER BY name) FROM upcoming), * FROM past;
REFRESH MATERIALIZED VIEW upcoming;
SELECT action, changes_read, rows_inserted, rows_deleted
FROM protonbase.refresh_history WHERE view_name = 'upcoming'::regclass;

-- A view keeps the settings under which it was made, whoever refreshes it.
TRUNCATE event;
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'German';
CREATE MATERIALIZED VIEW daily WITH (refresh_mode = incremental) AS
    SELECT date_trunc('day', at)::text AS day, to_char(at, 'HH24') AS hour, count(*) FROM event GROUP BY 1, 2;
SET TimeZone = 'America/Lima';
SET DateStyle = 'ISO';
INSERT INTO event VALUES ('a', '2026-03-01 20:00+00');
REFRESH MATERIALIZED VIEW daily;
TABLE daily;

-- Changing them recomputes it.
ALTER MATERIALIZED VIEW daily RESET (refresh_settings);
REFRESH MATERIALIZED VIEW daily;
TABLE daily;
SELECT action, reason FROM protonbase.refresh_history WHERE view_name = 'daily'::regclass;
ALTER MATERIALIZED VIEW daily SET (refresh_settings = 'TimeZone=UTC');
REFRESH MATERIALIZED VIEW daily;
TABLE daily;
\set VERBOSITY terse
ALTER MATERIALIZED VIEW daily SET (refresh_settings = 'work_mem=1MB');

SET client_min_messages = warning;
DROP TABLE event CASCADE;
