-- The pages that each user saw, in tumbling windows of five minutes.
CREATE TABLE page_view (user_name text, page text, seen_at timestamp);
CREATE INDEX ON page_view (user_name);

CREATE MATERIALIZED VIEW visit WITH (refresh_mode = 'incremental') AS
SELECT user_name,
       date_bin('5 minutes', seen_at, timestamp '2000-01-01') AS window_start,
       array_agg(page ORDER BY seen_at, page) AS pages
FROM page_view
GROUP BY user_name, window_start;

INSERT INTO page_view VALUES
    ('u1', 'home', '2026-03-01 09:00:10'),
    ('u1', 'cart', '2026-03-01 09:04:59'),
    ('u1', 'pay', '2026-03-01 09:05:00'),
    ('u2', 'home', '2026-03-01 09:01:00');
REFRESH MATERIALIZED VIEW visit;
SELECT user_name, window_start::time, pages FROM visit ORDER BY 1, 2;
--> u1|09:00:00|{home,cart}
--> u1|09:05:00|{pay}
--> u2|09:00:00|{home}

-- There is no watermark: however late an event comes, it lands in its window.
INSERT INTO page_view VALUES ('u1', 'search', '2026-03-01 09:02:00');
REFRESH MATERIALIZED VIEW visit;
SELECT user_name, window_start::time, pages FROM visit ORDER BY 1, 2;
--> u1|09:00:00|{home,search,cart}
--> u1|09:05:00|{pay}
--> u2|09:00:00|{home}
