-- The queries of ../nexmark.sql in Flink SQL.
-- They read auction.csv and bid.csv from the folder FOLDER, and discard their output.

CREATE TABLE auction (id BIGINT, item STRING, description STRING, initial_bid BIGINT, reserve BIGINT, ts TIMESTAMP(3), expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra STRING, WATERMARK FOR ts AS ts - INTERVAL '4' SECOND) WITH ('connector'='filesystem','path'='file://FOLDER/auction.csv','format'='csv');
CREATE TABLE bid (auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, ts TIMESTAMP(3), extra STRING, WATERMARK FOR ts AS ts - INTERVAL '4' SECOND) WITH ('connector'='filesystem','path'='file://FOLDER/bid.csv','format'='csv');

CREATE TABLE q0 (c0 BIGINT, c1 BIGINT, c2 BIGINT, c3 TIMESTAMP(3), c4 STRING) WITH ('connector'='blackhole');
INSERT INTO q0 SELECT auction,bidder,price,ts,extra FROM bid;

CREATE TABLE q2 (c0 BIGINT, c1 BIGINT) WITH ('connector'='blackhole');
INSERT INTO q2 SELECT auction,price FROM bid WHERE MOD(auction,123)=0;

CREATE TABLE q4 (c0 BIGINT, c1 BIGINT) WITH ('connector'='blackhole');
INSERT INTO q4 SELECT category, avg(f) FROM (SELECT a.category, max(b.price) f FROM auction a, bid b WHERE b.auction=a.id AND b.ts BETWEEN a.ts AND a.expires GROUP BY a.id,a.category) GROUP BY category;

CREATE TABLE q5 (c0 TIMESTAMP(3), c1 BIGINT, c2 BIGINT) WITH ('connector'='blackhole');
INSERT INTO q5 SELECT window_start, auction, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY n DESC) p FROM (SELECT window_start, window_end, auction, count(*) n FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)) GROUP BY window_start, window_end, auction)) WHERE p<=1;

CREATE TABLE q7 (c0 BIGINT, c1 BIGINT, c2 BIGINT, c3 TIMESTAMP(3), c4 STRING) WITH ('connector'='blackhole');
INSERT INTO q7 SELECT b.auction,b.price,b.bidder,CAST(b.ts AS TIMESTAMP(3)),b.extra FROM bid b JOIN (SELECT max(price) m, window_end e FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end) t ON b.price=t.m WHERE b.ts BETWEEN t.e - INTERVAL '10' SECOND AND t.e;

CREATE TABLE q9 (c0 BIGINT, c1 STRING, c2 STRING, c3 BIGINT, c4 BIGINT, c5 TIMESTAMP(3), c6 TIMESTAMP(3), c7 BIGINT, c8 BIGINT, c9 STRING, c10 BIGINT, c11 BIGINT, c12 TIMESTAMP(3), c13 STRING) WITH ('connector'='blackhole');
INSERT INTO q9 SELECT id,item,description,initial_bid,reserve,CAST(ts AS TIMESTAMP(3)),expires,seller,category,extra,bidder,price,CAST(bts AS TIMESTAMP(3)),bx FROM (SELECT a.*, b.bidder,b.price,b.ts bts,b.extra bx, ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts) p FROM auction a, bid b WHERE b.auction=a.id AND b.ts BETWEEN a.ts AND a.expires) WHERE p<=1;

CREATE TABLE q11 (c0 BIGINT, c1 BIGINT, c2 TIMESTAMP(3), c3 TIMESTAMP(3)) WITH ('connector'='blackhole');
INSERT INTO q11 SELECT bidder,count(*),SESSION_START(ts, INTERVAL '10' SECOND),SESSION_END(ts, INTERVAL '10' SECOND) FROM bid GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND);

CREATE TABLE q15 (c0 DATE, c1 BIGINT, c2 BIGINT, c3 BIGINT, c4 BIGINT, c5 BIGINT, c6 BIGINT, c7 BIGINT, c8 BIGINT, c9 BIGINT, c10 BIGINT, c11 BIGINT, c12 BIGINT) WITH ('connector'='blackhole');
INSERT INTO q15 SELECT CAST(ts AS DATE), count(*), count(*) FILTER (WHERE price < 10000), count(*) FILTER (WHERE price >= 10000 AND price < 1000000), count(*) FILTER (WHERE price >= 1000000), count(DISTINCT bidder), count(DISTINCT bidder) FILTER (WHERE price < 10000), count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000), count(DISTINCT bidder) FILTER (WHERE price >= 1000000), count(DISTINCT auction), count(DISTINCT auction) FILTER (WHERE price < 10000), count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000), count(DISTINCT auction) FILTER (WHERE price >= 1000000) FROM bid GROUP BY CAST(ts AS DATE);

CREATE TABLE q16 (c0 STRING, c1 DATE, c2 TIMESTAMP(3), c3 BIGINT, c4 BIGINT, c5 BIGINT, c6 BIGINT, c7 BIGINT, c8 BIGINT, c9 BIGINT, c10 BIGINT, c11 BIGINT, c12 BIGINT, c13 BIGINT, c14 BIGINT) WITH ('connector'='blackhole');
INSERT INTO q16 SELECT channel, CAST(ts AS DATE), max(FLOOR(CAST(ts AS TIMESTAMP(3)) TO MINUTE)), count(*), count(*) FILTER (WHERE price < 10000), count(*) FILTER (WHERE price >= 10000 AND price < 1000000), count(*) FILTER (WHERE price >= 1000000), count(DISTINCT bidder), count(DISTINCT bidder) FILTER (WHERE price < 10000), count(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000), count(DISTINCT bidder) FILTER (WHERE price >= 1000000), count(DISTINCT auction), count(DISTINCT auction) FILTER (WHERE price < 10000), count(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000), count(DISTINCT auction) FILTER (WHERE price >= 1000000) FROM bid GROUP BY channel, CAST(ts AS DATE);

CREATE TABLE q17 (c0 BIGINT, c1 DATE, c2 BIGINT, c3 BIGINT, c4 BIGINT, c5 BIGINT, c6 BIGINT, c7 BIGINT, c8 BIGINT, c9 BIGINT) WITH ('connector'='blackhole');
INSERT INTO q17 SELECT auction, CAST(ts AS DATE), count(*), count(*) FILTER (WHERE price < 10000), count(*) FILTER (WHERE price >= 10000 AND price < 1000000), count(*) FILTER (WHERE price >= 1000000), min(price),max(price),avg(price),sum(price) FROM bid GROUP BY auction, CAST(ts AS DATE);

CREATE TABLE q18 (c0 BIGINT, c1 BIGINT, c2 BIGINT, c3 STRING, c4 STRING, c5 TIMESTAMP(3), c6 STRING) WITH ('connector'='blackhole');
INSERT INTO q18 SELECT auction,bidder,price,channel,url,ts,extra FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder,auction ORDER BY ts DESC) p FROM bid) WHERE p<=1;

CREATE TABLE q19 (c0 BIGINT, c1 BIGINT, c2 BIGINT, c3 STRING, c4 STRING, c5 TIMESTAMP(3), c6 STRING, c7 BIGINT) WITH ('connector'='blackhole');
INSERT INTO q19 SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) p FROM bid) WHERE p<=10;

CREATE TABLE q20 (c0 BIGINT, c1 BIGINT, c2 BIGINT, c3 STRING, c4 STRING, c5 TIMESTAMP(3), c6 STRING, c7 STRING, c8 STRING, c9 BIGINT, c10 BIGINT, c11 TIMESTAMP(3), c12 TIMESTAMP(3), c13 BIGINT, c14 BIGINT, c15 STRING) WITH ('connector'='blackhole');
INSERT INTO q20 SELECT b.auction,b.bidder,b.price,b.channel,b.url,CAST(b.ts AS TIMESTAMP(3)),b.extra,a.item,a.description,a.initial_bid,a.reserve,CAST(a.ts AS TIMESTAMP(3)),a.expires,a.seller,a.category,a.extra FROM bid b JOIN auction a ON a.id=b.auction WHERE a.category=10;
