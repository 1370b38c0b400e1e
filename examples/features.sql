-- A feature table: each customer's count, average and latest order over the last 7 days.
CREATE TABLE purchase (id int PRIMARY KEY, customer int, amount numeric, placed_at timestamptz);
CREATE INDEX ON purchase (customer);
-- Finds the orders that leave the window as time passes.
CREATE INDEX ON purchase (placed_at);

CREATE MATERIALIZED VIEW customer_features WITH (refresh_mode = 'incremental') AS
SELECT customer,
       count(*) AS orders,
       round(avg(amount), 2) AS average,
       (array_agg(id ORDER BY placed_at DESC, id))[1] AS latest_order
FROM purchase
WHERE placed_at > now() - interval '7 days'
GROUP BY customer;

-- Order 1 is too old, and order 2 has three seconds left.
INSERT INTO purchase VALUES
    (1, 7, 900, now() - interval '8 days'),
    (2, 7, 10, now() - interval '7 days' + interval '3 seconds'),
    (3, 7, 30, now() - interval '1 day'),
    (4, 8, 55, now());
REFRESH MATERIALIZED VIEW customer_features;
SELECT * FROM customer_features ORDER BY customer;
--> 7|2|20.00|3
--> 8|1|55.00|4

-- No table changes, yet order 2 leaves.
SELECT pg_sleep(3) \gset
REFRESH MATERIALIZED VIEW customer_features;
SELECT * FROM customer_features ORDER BY customer;
--> 7|1|30.00|3
--> 8|1|55.00|4
