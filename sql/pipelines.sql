-- Views over views: refresh() and refresh_all() go upstream first.
SET client_min_messages = warning;
CREATE TABLE sale (id int PRIMARY KEY, shop int, amount int);
INSERT INTO sale SELECT i, i % 3, i FROM generate_series(1, 9) i;

-- A diamond, with a recomputed arm behind a plain view.  The plain view is replaced so
-- that the bottom reads a view younger than itself.
CREATE MATERIALIZED VIEW top WITH (refresh_mode = incremental) AS
  SELECT id, shop, amount FROM sale;
CREATE MATERIALIZED VIEW left_arm WITH (refresh_mode = auto) AS
  SELECT shop, sum(amount) AS total FROM top GROUP BY shop;
CREATE VIEW plain AS SELECT shop, 0::bigint AS sales FROM top;
CREATE MATERIALIZED VIEW bottom WITH (refresh_mode = incremental) AS
  SELECT shop, total, sales FROM left_arm JOIN plain USING (shop);
CREATE MATERIALIZED VIEW right_arm WITH (refresh_mode = full) AS
  SELECT shop, count(*) AS sales, sum(100 / amount) AS risky FROM top GROUP BY shop;
CREATE OR REPLACE VIEW plain AS SELECT shop, sales FROM right_arm;
CREATE MATERIALIZED VIEW aside WITH (refresh_mode = incremental) AS SELECT count(*) FROM sale;
SELECT protonbase.refresh('bottom');
SELECT view_name, is_incremental, reason, upstream_views FROM protonbase.views ORDER BY 1;

CREATE VIEW latest AS
  SELECT view_name, action, changes_read, rows_inserted, rows_deleted,
         count(*) OVER (PARTITION BY data_as_of) AS at_this_moment
  FROM protonbase.refresh_history WHERE started_at >= current_setting('test.since')::timestamptz
  ORDER BY refresh_id;

-- Each layer reads only the net changes of the one above.
SELECT set_config('test.since', clock_timestamp()::text, false) \gset
UPDATE sale SET amount = amount + 10 WHERE shop = 1;
INSERT INTO sale VALUES (10, 2, 5);
DELETE FROM sale WHERE id = 10;
SELECT protonbase.refresh('bottom');
SELECT * FROM bottom ORDER BY shop;
SELECT set_config('test.since', clock_timestamp()::text, false) \gset
SELECT protonbase.refresh('bottom', cascade => true);
SELECT * FROM latest;
SELECT * FROM bottom ORDER BY shop;

-- With cascade, a failure anywhere undoes all.
INSERT INTO sale VALUES (11, 0, 0);
SELECT protonbase.refresh('bottom', cascade => true);
SELECT count(*) FROM top;

-- refresh_all() leaves out the view that fails, and those that would mix two moments.
SELECT set_config('test.since', clock_timestamp()::text, false) \gset
SELECT protonbase.refresh_all();
SELECT * FROM latest;
SELECT view_name, last_error FROM protonbase.views WHERE last_error_at IS NOT NULL ORDER BY 1;
UPDATE sale SET amount = 1 WHERE id = 11;
SELECT protonbase.refresh_all();
SELECT * FROM bottom ORDER BY shop;
SELECT count(last_error) FROM protonbase.views;

-- Views that were never populated are loaded in order too.
REFRESH MATERIALIZED VIEW bottom WITH NO DATA;
REFRESH MATERIALIZED VIEW top WITH NO DATA;
DELETE FROM sale WHERE shop = 2;
SELECT protonbase.refresh('bottom', cascade => true);
SELECT * FROM bottom ORDER BY shop;

-- A role refreshes only what it may.
CREATE ROLE regress_pipeline;
GRANT SELECT ON left_arm, right_arm, plain TO regress_pipeline;
ALTER MATERIALIZED VIEW bottom OWNER TO regress_pipeline;
SELECT set_config('test.since', clock_timestamp()::text, false) \gset
SET ROLE regress_pipeline;
SELECT protonbase.refresh('top');
SELECT protonbase.refresh('bottom', cascade => true);
SELECT protonbase.refresh_all();
RESET ROLE;
SELECT view_name FROM latest;

SELECT protonbase.refresh('sale');
SELECT protonbase.refresh(0);
BEGIN READ ONLY;
SELECT protonbase.refresh_all();
ROLLBACK;

DROP VIEW latest;
DROP TABLE sale CASCADE;
DROP ROLE regress_pipeline;
