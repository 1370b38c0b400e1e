-- An alert for each minute in which a device's average passed its threshold.
CREATE TABLE threshold (device text, metric text, maximum numeric, PRIMARY KEY (device, metric));
CREATE TABLE reading (device text, metric text, value numeric, taken_at timestamp);
CREATE INDEX ON reading (device, metric);

CREATE MATERIALIZED VIEW alert WITH (refresh_mode = 'incremental') AS
SELECT device, metric, date_trunc('minute', taken_at) AS minute, max(value) AS peak
FROM reading JOIN threshold USING (device, metric)
GROUP BY device, metric, minute, maximum
HAVING avg(value) > maximum;

INSERT INTO threshold VALUES ('pump', 'celsius', 80), ('fan', 'celsius', 60);
INSERT INTO reading VALUES
    ('pump', 'celsius', 79, '2026-03-01 10:00:05'),
    ('pump', 'celsius', 91, '2026-03-01 10:00:35'),
    ('fan', 'celsius', 55, '2026-03-01 10:00:10');
REFRESH MATERIALIZED VIEW alert;
SELECT device, minute::time, peak FROM alert;
--> pump|10:00:00|91

-- A cooler reading withdraws one alert, and a stricter threshold raises another.
INSERT INTO reading VALUES ('pump', 'celsius', 60, '2026-03-01 10:00:55');
UPDATE threshold SET maximum = 50 WHERE device = 'fan';
REFRESH MATERIALIZED VIEW alert;
SELECT device, minute::time, peak FROM alert;
--> fan|10:00:00|55
