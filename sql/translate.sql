-- FOR SYSTEM_TIME clauses become function calls; all other text stays as it is.
\pset format unaligned
\pset tuples_only on

-- Each period, and the alias on either side
SELECT protonbase.translate(q) FROM (VALUES
	($$SELECT * FROM t FOR SYSTEM_TIME AS OF '-1h'$$),
	($$SELECT * FROM t FOR SYSTEM_TIME AS OF '-1h' past WHERE true$$),
	($$SELECT * FROM t AS past (a, b) FOR SYSTEM_TIME AS OF '-1h' WHERE true$$),
	($$select * from S."My ""T" past for System_Time as of $1, u for system_time all$$),
	($$SELECT * FROM s.order FOR SYSTEM_TIME FROM '-2h' TO '-1h' AS o$$),
	($$SELECT * FROM (t FOR SYSTEM_TIME BETWEEN a AND b JOIN u USING (id))$$),
	($$DELETE FROM u USING t FOR SYSTEM_TIME AS OF '-1h'WHERE t.id = u.id$$),
	($$SELECT * FROM line FOR SYSTEM_TIME AS OF $1, s.line FOR SYSTEM_TIME AS OF $1 l$$),
	($$TABLE größe FOR SYSTEM_TIME AS OF 1798000000000000000; TABLE t$$)) v (q);

-- Where an instant ends
SELECT protonbase.translate('FROM t FOR SYSTEM_TIME AS OF ' || instant || ' x') FROM (VALUES
	($$p.paid_at$$),
	($$?$$),
	($$now() - interval '1:30' hour to minute$$),
	($$timestamp(3) with time zone '2026-01-01'$$),
	($$'2026-01-01'::timestamp without time zone AT TIME ZONE 'UTC'$$),
	($$CASE WHEN a THEN (r).f[1] ELSE CASE b WHEN 1 THEN c END END$$),
	($$(SELECT max(at) FROM marks FOR SYSTEM_TIME AS OF '-1h')$$)) v (instant);

-- Transactions
SELECT protonbase.translate(q) FROM (VALUES
	($$BEGIN FOR SYSTEM_TIME AS OF '-60s'; TABLE t$$),
	($$START TRANSACTION ISOLATION LEVEL SERIALIZABLE FOR SYSTEM_TIME AS OF now() DEFERRABLE$$)) v (q);

-- Comments within a clause survive
SELECT protonbase.translate($$FROM t /* a /* nested */ one */ FOR -- why
	SYSTEM_TIME AS OF now(/* here */) x$$);

-- Text that only looks like a clause, and malformed clauses
SELECT protonbase.translate(q) = q FROM (VALUES
	($$SELECT ' FROM t FOR SYSTEM_TIME ALL', " FROM t FOR SYSTEM_TIME ALL"$$),
	($$SELECT E'\' FROM t FOR SYSTEM_TIME ALL', $q$ $x$ FROM t FOR SYSTEM_TIME ALL $q$ $$),
	(E'SELECT E''a''\n''\\'' FROM t FOR SYSTEM_TIME ALL'''),
	($$SELECT /* /* */ FROM t FOR SYSTEM_TIME ALL */ 1 -- FROM t FOR SYSTEM_TIME ALL$$),
	($$SELECT substring(a FROM b FOR system_time) FROM t FOR UPDATE$$),
	($$SELECT * FROM ONLY t FOR SYSTEM_TIME ALL$$),
	($$SELECT * FROM t FOR SYSTEM_TIME AS OF WHERE true$$),
	($$SELECT * FROM t FOR SYSTEM_TIME AS OF (now()$$),
	($$SELECT * FROM t FOR SYSTEM_TIME FROM a AND b$$)) v (q);

-- Whether a backslash escapes a quote depends on the setting
SELECT protonbase.translate($$SELECT '\' FROM t FOR SYSTEM_TIME AS OF $1 --'$$);
SET standard_conforming_strings = off;
SELECT protonbase.translate($$SELECT '\' FROM t FOR SYSTEM_TIME AS OF $1 --'$$);
RESET standard_conforming_strings;

-- A client without the shim is shown the function form
SELECT * FROM t FOR SYSTEM_TIME AS OF '-1h' past;
DO $$ BEGIN EXECUTE 'TABLE t FOR SYSTEM_TIME AS OF $1'; END $$;
SELECT * FROM t FOR NO REASON;
