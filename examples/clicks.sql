-- Clicks per user, and users ranked by their latest click.
CREATE TABLE click (user_name text NOT NULL, url text, clicked_at timestamp NOT NULL);
CREATE INDEX ON click (user_name);

CREATE MATERIALIZED VIEW clicks_per_user WITH (refresh_mode = 'incremental') AS
SELECT user_name, count(*) AS clicks FROM click GROUP BY user_name;

CREATE MATERIALIZED VIEW recent_users WITH (refresh_mode = 'incremental') AS
SELECT rank() OVER (ORDER BY max(clicked_at) DESC) AS place, user_name
FROM click GROUP BY user_name;

INSERT INTO click VALUES
    ('u1', '/home', '2026-03-01 12:00'),
    ('u2', '/cart', '2026-03-01 12:01'),
    ('u1', '/shop', '2026-03-01 12:02');
REFRESH MATERIALIZED VIEW clicks_per_user;
REFRESH MATERIALIZED VIEW recent_users;
SELECT * FROM clicks_per_user ORDER BY user_name;
--> u1|2
--> u2|1
SELECT * FROM recent_users ORDER BY place;
--> 1|u1
--> 2|u2

-- One more click changes one count, and the order.
INSERT INTO click VALUES ('u2', '/pay', '2026-03-01 12:03');
REFRESH MATERIALIZED VIEW clicks_per_user;
REFRESH MATERIALIZED VIEW recent_users;
SELECT * FROM clicks_per_user ORDER BY user_name;
--> u1|2
--> u2|2
SELECT * FROM recent_users ORDER BY place;
--> 1|u2
--> 2|u1
