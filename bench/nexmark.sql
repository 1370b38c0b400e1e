-- Nexmark, the auction benchmark of stream processors, in PostgreSQL's SQL.
-- Of 50 events, 1 is a person, 3 are auctions and 46 are bids; event time runs at 10,000 a second.
-- Half of the bids go to a hot auction, and three in four come from a hot bidder.
--
-- nexmark_stage(first, last) generates those events into the staging tables.  Each view is a query.

CREATE TABLE person  (id bigint PRIMARY KEY, name text, email text, card text, city text, state text, at timestamp, extra text);
CREATE TABLE auction (id bigint PRIMARY KEY, item text, description text, initial_bid bigint, reserve bigint,
                      at timestamp, expires timestamp, seller bigint, category bigint, extra text);
CREATE TABLE bid     (auction bigint, bidder bigint, price bigint, channel text, url text, at timestamp, extra text);

CREATE UNLOGGED TABLE staged_person  (LIKE person);
CREATE UNLOGGED TABLE staged_auction (LIKE auction);
CREATE UNLOGGED TABLE staged_bid     (LIKE bid);

-- A repeatable draw from 0 to n - 1.
CREATE FUNCTION draw(event bigint, salt int, n bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN (hashint8extended(event, salt) & 9223372036854775807) % n;

CREATE FUNCTION event_time(event bigint) RETURNS timestamp LANGUAGE sql IMMUTABLE
RETURN timestamp '2026-01-01' + event * interval '100 microseconds';

CREATE PROCEDURE nexmark_stage(first bigint, last bigint) LANGUAGE sql AS $$
    TRUNCATE staged_person, staged_auction, staged_bid;

    INSERT INTO staged_person
    SELECT e / 50, 'person ' || draw(e, 1, 100), md5(e::text) || '@example.com', lpad(draw(e, 2, 10000000000000000)::text, 16, '0'),
           'city ' || draw(e, 3, 10), (ARRAY['AZ', 'CA', 'ID', 'OR', 'WA', 'WY'])[1 + draw(e, 4, 6)], event_time(e), repeat(md5(e::text), 4)
    FROM generate_series(first, last) e WHERE e % 50 = 0;

    INSERT INTO staged_auction
    SELECT e / 50 * 3 + e % 50 - 1, left(md5(e::text), 20), repeat(md5(e::text), 2), 100 + draw(e, 1, 10000), 10100 + draw(e, 2, 100000),
           event_time(e), event_time(e + 1 + draw(e, 3, 3333)),
           CASE WHEN draw(e, 4, 4) > 0 THEN e / 5000 * 100 ELSE greatest(e / 50 - draw(e, 5, 1000), 0) END,
           10 + draw(e, 6, 5), repeat(md5(e::text), 11)
    FROM generate_series(first, last) e WHERE e % 50 BETWEEN 1 AND 3;

    INSERT INTO staged_bid
    SELECT CASE WHEN draw(e, 1, 2) > 0 THEN e / 50 * 3 / 100 * 100 ELSE greatest(e / 50 * 3 + 10 - draw(e, 2, 110), 0) END,
           CASE WHEN draw(e, 3, 4) > 0 THEN e / 5000 * 100 + 1 ELSE greatest(e / 50 + 10 - draw(e, 4, 1010), 0) END,
           round(100 * 10 ^ (draw(e, 5, 6000000) / 1e6::float8)),
           CASE WHEN draw(e, 6, 2) > 0 THEN (ARRAY['north', 'south', 'east', 'west'])[1 + draw(e, 7, 4)] ELSE 'channel-' || draw(e, 7, 10000) END,
           format('https://example.com/a%s/b%s/c%s/item.htm?query=1&channel_id=%s', draw(e, 8, 99), draw(e, 9, 99), draw(e, 10, 99), draw(e, 7, 10000)),
           event_time(e), repeat(md5(e::text), 2)
    FROM generate_series(first, last) e WHERE e % 50 > 3;
$$;

CREATE VIEW q0 AS SELECT auction, bidder, price, at, extra FROM bid;

CREATE VIEW q2 AS SELECT auction, price FROM bid WHERE auction % 123 = 0;

CREATE VIEW q4 AS
SELECT category, avg(final) AS average
FROM (SELECT a.category, max(b.price) AS final
      FROM auction a JOIN bid b ON b.auction = a.id AND b.at BETWEEN a.at AND a.expires
      GROUP BY a.id, a.category) sold
GROUP BY category;

-- Windows of ten seconds, every two.
CREATE VIEW q5 AS
SELECT starts, auction, bids
FROM (SELECT *, rank() OVER (PARTITION BY starts ORDER BY bids DESC) AS place
      FROM (SELECT date_bin('2 s', at, '2026-01-01') - hop * interval '2 s' AS starts, auction, count(*) AS bids
            FROM bid, generate_series(0, 4) hop GROUP BY 1, 2) counted) ranked
WHERE place = 1;

CREATE VIEW q7 AS
SELECT b.auction, b.price, b.bidder, b.at, b.extra
FROM bid b
JOIN (SELECT date_bin('10 s', at, '2026-01-01') AS starts, max(price) AS price FROM bid GROUP BY 1) top
  ON b.price = top.price AND b.at >= top.starts AND b.at < top.starts + interval '10 s';

CREATE VIEW q9 AS
SELECT id, item, description, initial_bid, reserve, at, expires, seller, category, extra, bidder, price, bid_at, bid_extra
FROM (SELECT a.*, b.bidder, b.price, b.at AS bid_at, b.extra AS bid_extra,
             row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.at) AS place
      FROM auction a JOIN bid b ON b.auction = a.id AND b.at BETWEEN a.at AND a.expires) ranked
WHERE place = 1;

-- Sessions that end after ten idle seconds.
CREATE VIEW q11 AS
SELECT bidder, count(*) AS bids, min(at) AS starts, max(at) + interval '10 s' AS ends
FROM (SELECT bidder, at, count(*) FILTER (WHERE opens) OVER (PARTITION BY bidder ORDER BY at) AS session
      FROM (SELECT bidder, at, at - lag(at) OVER (PARTITION BY bidder ORDER BY at) > interval '10 s' AS opens FROM bid) marked) numbered
GROUP BY bidder, session;

CREATE VIEW q15 AS
SELECT at::date AS day, count(*) AS bids,
       count(*) FILTER (WHERE price < 10000) AS low_bids,
       count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
       count(*) FILTER (WHERE price >= 1000000) AS high_bids,
       count(DISTINCT bidder) AS bidders,
       count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
       count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
       count(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
       count(DISTINCT auction) AS auctions,
       count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
       count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
       count(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
FROM bid GROUP BY 1;

CREATE VIEW q16 AS
SELECT channel, at::date AS day, max(date_trunc('minute', at)) AS minute, count(*) AS bids,
       count(*) FILTER (WHERE price < 10000) AS low_bids,
       count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
       count(*) FILTER (WHERE price >= 1000000) AS high_bids,
       count(DISTINCT bidder) AS bidders,
       count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
       count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
       count(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
       count(DISTINCT auction) AS auctions,
       count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
       count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
       count(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
FROM bid GROUP BY 1, 2;

CREATE VIEW q17 AS
SELECT auction, at::date AS day, count(*) AS bids,
       count(*) FILTER (WHERE price < 10000) AS low_bids,
       count(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
       count(*) FILTER (WHERE price >= 1000000) AS high_bids,
       min(price) AS lowest, max(price) AS highest, avg(price) AS average, sum(price) AS total
FROM bid GROUP BY 1, 2;

CREATE VIEW q18 AS
SELECT auction, bidder, price, channel, url, at, extra
FROM (SELECT *, row_number() OVER (PARTITION BY bidder, auction ORDER BY at DESC) AS place FROM bid) ranked
WHERE place = 1;

CREATE VIEW q19 AS
SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, at) AS place FROM bid) ranked
WHERE place <= 10;

CREATE VIEW q20 AS
SELECT b.*, a.item, a.description, a.initial_bid, a.reserve, a.at AS opened, a.expires, a.seller, a.category, a.extra AS auction_extra
FROM bid b JOIN auction a ON a.id = b.auction WHERE a.category = 10;
