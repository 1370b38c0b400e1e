-- Padded rows come and go as their matches do.
CREATE TABLE l (id int, tag text);
CREATE TABLE r (id int, weight int);
CREATE INDEX ON l (id);
CREATE INDEX ON r (id);
INSERT INTO l VALUES (1, 'a'), (1, 'a'), (2, 'b'), (NULL, 'c');
INSERT INTO r VALUES (2, 20), (3, 30);
CREATE MATERIALIZED VIEW v WITH (refresh_mode = incremental) AS
    SELECT tag, weight FROM l FULL JOIN r ON l.id = r.id;
CREATE VIEW last AS
    SELECT action, changes_read, rows_inserted, rows_deleted
    FROM protonbase.refresh_history ORDER BY refresh_id DESC LIMIT 1;

-- A first match takes the padding from both duplicates.
INSERT INTO r VALUES (1, 10);
REFRESH MATERIALIZED VIEW v;
SELECT * FROM v ORDER BY 1, 2;
TABLE last;

-- Both sides change at once: 2 loses its left row, and 3 gains one but moves away.
UPDATE l SET id = 3 WHERE id = 2;
UPDATE r SET id = 4 WHERE id = 3;
REFRESH MATERIALIZED VIEW v;
SELECT * FROM v ORDER BY 1, 2;
TABLE last;

-- A change that nets out writes nothing.
DELETE FROM r WHERE id = 1;
INSERT INTO r VALUES (1, 10);
REFRESH MATERIALIZED VIEW v;
TABLE last;

-- No expression meets an old row together with a new one: 100 / 0 is never tried.
CREATE MATERIALIZED VIEW ratio WITH (refresh_mode = incremental) AS
    SELECT l.id, 100 / (weight - length(tag)) AS q
    FROM l LEFT JOIN r ON l.id = r.id AND 100 / (weight - length(tag)) <> 7;
UPDATE r SET weight = 1 WHERE id = 1;
UPDATE l SET tag = 'aaaaaaaaaa' WHERE id = 1;
REFRESH MATERIALIZED VIEW ratio;
SELECT * FROM ratio ORDER BY 1;
TABLE last;

-- An error of the query itself fails the refresh, and loses nothing.
UPDATE r SET weight = 10 WHERE id = 1;
\set VERBOSITY terse
REFRESH MATERIALIZED VIEW ratio;
\set VERBOSITY default
UPDATE r SET weight = 12 WHERE id = 1;
REFRESH MATERIALIZED VIEW ratio;
SELECT * FROM ratio ORDER BY 1;
TABLE last;

DROP MATERIALIZED VIEW v, ratio;
DROP VIEW last;
DROP TABLE l, r;
