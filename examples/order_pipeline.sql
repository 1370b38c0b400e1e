-- Three layers of views: orders enriched by a wide join, a rollup, and a leaderboard.
-- Each reads only the net changes of the one before it.
CREATE TABLE region (id int PRIMARY KEY, name text);
CREATE TABLE customer (id int PRIMARY KEY, name text, region_id int);
CREATE TABLE category (id int PRIMARY KEY, name text);
CREATE TABLE product (id int PRIMARY KEY, name text, category_id int);
CREATE TABLE orders (id int PRIMARY KEY, customer_id int, product_id int, amount numeric);
CREATE TABLE payment (order_id int PRIMARY KEY, status text);
CREATE INDEX ON customer (region_id);
CREATE INDEX ON product (category_id);
CREATE INDEX ON orders (customer_id);
CREATE INDEX ON orders (product_id);

CREATE MATERIALIZED VIEW enriched_order WITH (refresh_mode = 'incremental') AS
SELECT o.id, o.amount, cu.name AS customer, r.name AS region,
       p.name AS product, ca.name AS category, pay.status
FROM orders o
LEFT JOIN customer cu ON cu.id = o.customer_id
LEFT JOIN region r ON r.id = cu.region_id
LEFT JOIN product p ON p.id = o.product_id
LEFT JOIN category ca ON ca.id = p.category_id
LEFT JOIN payment pay ON pay.order_id = o.id;

CREATE MATERIALIZED VIEW revenue WITH (refresh_mode = 'incremental') AS
SELECT region, category, count(*) AS orders, sum(amount) AS total
FROM enriched_order
WHERE status = 'paid'
GROUP BY region, category;

CREATE MATERIALIZED VIEW leaderboard WITH (refresh_mode = 'incremental') AS
SELECT * FROM (
    SELECT region, rank() OVER (PARTITION BY region ORDER BY total DESC) AS place, category, total
    FROM revenue
) ranked
WHERE place <= 2;

INSERT INTO region VALUES (1, 'north'), (2, 'south');
INSERT INTO customer VALUES (1, 'customer 1', 1), (2, 'customer 2', 2);
INSERT INTO category VALUES (1, 'books'), (2, 'games'), (3, 'tools');
INSERT INTO product VALUES (1, 'atlas', 1), (2, 'chess', 2), (3, 'drill', 3);
INSERT INTO orders VALUES (1, 1, 1, 30), (2, 1, 2, 45), (3, 1, 3, 120), (4, 2, 1, 60);
INSERT INTO payment VALUES (1, 'paid'), (2, 'paid'), (4, 'paid');

-- One call refreshes all three, upstream first and from one snapshot.
SELECT protonbase.refresh('leaderboard', cascade => true) \gset
SELECT * FROM leaderboard ORDER BY region, place;
--> north|1|games|45
--> north|2|books|30
--> south|1|books|60

-- A late payment, and a customer who moves, flow through every layer.
INSERT INTO payment VALUES (3, 'paid');
UPDATE customer SET region_id = 1 WHERE id = 2;
SELECT protonbase.refresh('leaderboard', cascade => true) \gset
SELECT * FROM leaderboard ORDER BY region, place;
--> north|1|tools|120
--> north|2|books|90

-- From here on, the background worker keeps the pipeline fresh.
ALTER MATERIALIZED VIEW leaderboard SET (refresh_interval = '1 second');
