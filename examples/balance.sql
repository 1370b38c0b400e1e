-- A running balance for each account.  A change recomputes its own account only.
CREATE TABLE entry (id int PRIMARY KEY, account text, booked date, amount numeric(12, 2));
CREATE INDEX ON entry (account);

CREATE MATERIALIZED VIEW statement WITH (refresh_mode = 'incremental') AS
SELECT id, account, booked, amount,
       sum(amount) OVER (PARTITION BY account ORDER BY booked, id) AS balance
FROM entry;

INSERT INTO entry VALUES
    (1, 'current', '2026-03-01', 100),
    (2, 'current', '2026-03-05', -30),
    (3, 'savings', '2026-03-02', 500);
REFRESH MATERIALIZED VIEW statement;
SELECT account, booked, balance FROM statement ORDER BY account, booked;
--> current|2026-03-01|100.00
--> current|2026-03-05|70.00
--> savings|2026-03-02|500.00

-- A backdated entry corrects every balance after it.
INSERT INTO entry VALUES (4, 'current', '2026-03-03', -90);
REFRESH MATERIALIZED VIEW statement;
SELECT account, booked, balance FROM statement ORDER BY account, booked;
--> current|2026-03-01|100.00
--> current|2026-03-03|10.00
--> current|2026-03-05|-20.00
--> savings|2026-03-02|500.00
