-- protonbase.as_of() returns what a table held at an instant.
CREATE TABLE account (id bigint PRIMARY KEY, name text, balance int) USING protonbase;
INSERT INTO account VALUES (1, 'ann', 10), (2, 'bob', 20), (3, 'cy', 30);
SELECT now() AS t1, extract(epoch FROM now()) * 1000000000 AS ns \gset
UPDATE account SET balance = 11 WHERE id = 1;
DELETE FROM account WHERE id = 2;
SELECT now() AS t2 \gset
INSERT INTO account VALUES (4, 'di', 0);
UPDATE account SET balance = 12 WHERE id = 1;

SELECT * FROM protonbase.as_of(NULL::account, :'t1') ORDER BY id;
SELECT a, b FROM protonbase.as_of(NULL::account, :'t1') a
	LEFT JOIN protonbase.as_of(NULL::account, :'t2') b USING (id) ORDER BY id;

-- Every form of an instant
SELECT (SELECT sum(balance) FROM protonbase.as_of(NULL::account, :'t1'::timestamptz)) AS timestamptz,
	(SELECT sum(balance) FROM protonbase.as_of(NULL::account, :ns)) AS numeric,
	(SELECT sum(balance) FROM protonbase.as_of(NULL::account, :ns::bigint)) AS bigint,
	(SELECT sum(balance) FROM protonbase.as_of(NULL::account, :'ns')) AS digits,
	(SELECT sum(balance) FROM protonbase.as_of(NULL::account, '-' || (now() - :'t1'))) AS back,
	(SELECT sum(balance) FROM protonbase.as_of(NULL::account, instant => '-0s')) AS now,
	(SELECT count(*) FROM protonbase.as_of(NULL::account, NULL)) AS "null";

-- Parameters, in a generic plan
SET plan_cache_mode = force_generic_plan;
PREPARE lookup AS SELECT balance FROM protonbase.as_of(NULL::account, $1) WHERE id = $2;
EXECUTE lookup(:'t1', 1);
EXECUTE lookup(:'t2', 1);
EXECUTE lookup(:'t1', 2);
EXECUTE lookup(:'t2', 2);
EXECUTE lookup(:'t1', NULL);
RESET plan_cache_mode;

-- A temporal join
CREATE TABLE payment (payer int, paid_at timestamptz);
INSERT INTO payment VALUES (1, :'t2'), (1, :'t1'), (2, :'t1'), (2, :'t2'), (1, now()), (1, NULL);
SELECT payer, balance FROM payment p
	LEFT JOIN protonbase.as_of(NULL::account, p.paid_at) a ON a.id = p.payer ORDER BY paid_at, payer;

-- A correlated subquery, which scans again for each outer row
SELECT n, (SELECT count(*) FROM protonbase.as_of(NULL::account, :'t1') WHERE balance >= n)
FROM generate_series(10, 40, 10) n;

-- A condition never meets a row from after the instant, where this would divide by zero
SELECT id FROM protonbase.as_of(NULL::account, :'t1') WHERE 60 / balance = 3;

-- Where the call stays a function, and in a function that is inlined
SELECT protonbase.as_of(NULL::account, :'t2') ORDER BY 1;
SELECT count(*), max(ordinality) FROM protonbase.as_of(NULL::account, :'t1') WITH ORDINALITY;
CREATE FUNCTION account_at(timestamptz) RETURNS SETOF account STABLE LANGUAGE sql
	AS 'SELECT * FROM protonbase.as_of(NULL::account, $1)';
SELECT * FROM account_at(:'t1') WHERE id = 2;

-- Our own changes are not yet in the past, so a statement can restore rows from it
BEGIN;
DELETE FROM account;
INSERT INTO account SELECT * FROM protonbase.as_of(NULL::account, :'t1');
SELECT * FROM protonbase.as_of(NULL::account, '-0s') ORDER BY id;
TRUNCATE account;
INSERT INTO account SELECT * FROM protonbase.as_of(NULL::account, :'t2');
TRUNCATE account;
INSERT INTO account SELECT * FROM protonbase.as_of(NULL::account, :'t1');
COMMIT;
SELECT * FROM account ORDER BY id;

-- The past has today's columns
ALTER TABLE account DROP COLUMN name, ADD COLUMN note text DEFAULT 'none';
ALTER TABLE account RENAME balance TO amount;
VACUUM FULL account;
SELECT a, * FROM protonbase.as_of(NULL::account, :'t2') a ORDER BY id;

-- A statement prepared before a column changed its type fails once, and then follows
SET debug_discard_caches = 0;
ALTER TABLE account ADD COLUMN code varchar;
PREPARE coded AS SELECT count(code) FROM protonbase.as_of(NULL::account, now());
ALTER TABLE account ALTER code TYPE text;
EXECUTE coded;
EXECUTE coded;

-- Duplicates, types without equality, and values that are equal but not the same
CREATE TABLE bag (doc json, n numeric, big text) USING protonbase;
INSERT INTO bag SELECT '{}', n, (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i)
FROM unnest('{1.0, 1.0, 1.00, NULL}'::numeric[]) n;
SELECT now() AS t3 \gset
INSERT INTO bag SELECT * FROM bag;
DELETE FROM bag WHERE n::text = '1.00';
SELECT doc, n, length(big) FROM protonbase.as_of(NULL::bag, :'t3') ORDER BY n::text;

-- Errors, with their times hidden
CREATE FUNCTION error_of(query text, OUT code text, OUT message text, OUT detail text, OUT hint text)
LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'SELECT FROM ' || query;
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS code = RETURNED_SQLSTATE, message = MESSAGE_TEXT,
		detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
	message := regexp_replace(message, '\d{4}-[-\d :.+]*\d', 'T');
	detail := regexp_replace(detail, '\d{4}-[-\d :.+]*\d', 'T');
END $$;
CREATE VIEW plain_view AS TABLE account;
CREATE UNLOGGED TABLE scratch (n int);
\x
\t
SELECT e.* FROM unnest(ARRAY[
	$$account, now() + '1h'$$, $$account, 'infinity'$$, $$account, '-1h'$$, $$account, 1e30$$,
	$$account, 'soon'$$, $$payment, now()$$, $$scratch, now()$$, $$plain_view, now()$$,
	$$line, now()$$]) arguments,
	error_of('protonbase.as_of(NULL::' || arguments || ')') e;
\x
\t

DROP FUNCTION account_at, error_of;
DROP VIEW plain_view;
DROP TABLE account, payment, bag, scratch;
