-- Raw readings are kept for a while, and their daily and monthly summaries for ever.
CREATE TABLE reading (sensor text NOT NULL, taken_at timestamptz NOT NULL, watts int NOT NULL)
    PARTITION BY RANGE (taken_at) WITH (history_retention = 0);
CREATE TABLE reading_2020 PARTITION OF reading FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE reading_since PARTITION OF reading FOR VALUES FROM ('2021-01-01') TO (MAXVALUE);
CREATE INDEX ON reading (sensor, taken_at);
INSERT INTO reading VALUES
    ('roof', '2020-07-01 10:00', 300),
    ('roof', '2020-07-01 14:00', 500),
    ('roof', '2020-07-02 12:00', 100),
    ('roof', '2021-01-15 12:00', 40);

-- A day is final a week after it ends.  The view stores a sum and a count, which can be added up.
CREATE MATERIALIZED VIEW daily
    WITH (refresh_mode = 'incremental', frozen_where = 'day < current_date - 7') AS
SELECT sensor, taken_at::date AS day, sum(watts) AS watts, count(*) AS readings, max(watts) AS peak
FROM reading GROUP BY 1, 2;

-- This one needs no condition: it reads rows that never go away.
CREATE MATERIALIZED VIEW monthly WITH (refresh_mode = 'incremental') AS
SELECT sensor, to_char(day, 'YYYY-MM') AS month, round(sum(watts) / sum(readings)) AS mean,
       max(peak) AS peak
FROM daily GROUP BY 1, 2;

-- The retention job.  The partition's rows are not even read.
DROP TABLE reading_2020;
DELETE FROM reading WHERE taken_at < '2022-01-01';

-- Recent readings still count, and one for a day that is final does not.
INSERT INTO reading VALUES ('roof', now(), 250), ('roof', '2021-01-15 13:00', 9000);
DO $$ BEGIN PERFORM protonbase.refresh('monthly', cascade => true); END $$;

SELECT count(*) FROM reading;
--> 2
SELECT nullif(month, to_char(now(), 'YYYY-MM')), mean, peak FROM monthly ORDER BY month;
--> 2020-07|300|500
--> 2021-01|40|40
--> |250|250
SELECT late_inserts FROM protonbase.views WHERE view_name = 'daily'::regclass;
--> 1
