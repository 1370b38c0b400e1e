-- Scores each payment against its customer's profile as it was when they paid.
-- Run it with protonbase-psql, which accepts FOR SYSTEM_TIME.
CREATE TABLE profile (customer int PRIMARY KEY, country text, usual_limit numeric)
    USING protonbase WITH (history_retention = '90 days');
CREATE TABLE payment (
    id int PRIMARY KEY, customer int, country text, amount numeric,
    paid_at timestamptz DEFAULT now()
);
CREATE INDEX ON payment (customer);

CREATE MATERIALIZED VIEW fraud_score WITH (refresh_mode = 'incremental') AS
SELECT p.id, u.country AS home,
       60 * (p.country <> u.country)::int + 40 * (p.amount > u.usual_limit)::int AS score
FROM payment p
JOIN profile FOR SYSTEM_TIME AS OF p.paid_at u ON u.customer = p.customer;

INSERT INTO profile VALUES (1, 'NO', 200);
INSERT INTO payment VALUES (1, 1, 'NO', 50), (2, 1, 'BR', 900);
REFRESH MATERIALIZED VIEW fraud_score;
SELECT * FROM fraud_score ORDER BY id;
--> 1|NO|0
--> 2|NO|100

-- Changing the profile afterwards clears no earlier payment.
UPDATE profile SET country = 'BR', usual_limit = 1000;
INSERT INTO payment VALUES (3, 1, 'BR', 900);
REFRESH MATERIALIZED VIEW fraud_score;
SELECT * FROM fraud_score ORDER BY id;
--> 1|NO|0
--> 2|NO|100
--> 3|BR|0
