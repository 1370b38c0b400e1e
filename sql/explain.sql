-- How a view is maintained, and which indexes it lacks.
CREATE TABLE customer (id int PRIMARY KEY, name text, region int);
CREATE TABLE "Order" (id int PRIMARY KEY, customer int, amount numeric, at timestamptz);
\pset tuples_only on

CREATE MATERIALIZED VIEW wide WITH (refresh_mode = incremental) AS
    SELECT o.id, amount, name FROM "Order" o LEFT JOIN customer c ON c.id = o.customer;
SELECT * FROM protonbase.explain('wide');

-- The advice can be run as it stands.
SELECT line FROM protonbase.explain('wide') line WHERE line LIKE 'CREATE INDEX%' \gexec
SELECT count(*) FROM protonbase.explain('wide') line WHERE line LIKE 'CREATE INDEX%';

SELECT * FROM protonbase.explain_query($$
    SELECT region, max(amount) FROM "Order" o JOIN customer c ON c.id = o.customer
    WHERE at > now() - interval '1 day' GROUP BY region ORDER BY 2 DESC LIMIT 3 $$);

-- Whatever recomputes whole is marked.
SELECT * FROM protonbase.explain_query($$
    SELECT name, rank() OVER (ORDER BY region), (SELECT count(*) FROM "Order") FROM customer $$);
SELECT * FROM protonbase.explain_query('SELECT random()');

SELECT * FROM protonbase.explain_query('DELETE FROM customer');
SELECT * FROM protonbase.explain_query('SELECT nothing FROM customer');
SELECT * FROM protonbase.explain('customer');

DROP MATERIALIZED VIEW wide;
DROP TABLE customer, "Order";
