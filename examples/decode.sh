#!/usr/bin/env bash
# Prints a view's changes as logical decoding sees them, through a sink.
#
# Usage: decode.sh DATABASE, on a server with wal_level = logical and the extension.
set -euo pipefail
database=$1
sql() { psql --dbname="$database" --no-psqlrc --quiet --tuples-only --no-align --set=ON_ERROR_STOP=1 "$@"; }

sql --output=/dev/null <<'SQL'
CREATE TABLE sale (id int PRIMARY KEY, city text, amount numeric);
INSERT INTO sale VALUES (1, 'Oslo', 20), (2, 'Lima', 35);
CREATE MATERIALIZED VIEW by_city WITH (refresh_mode = 'incremental') AS
    SELECT city, sum(amount) AS total FROM sale GROUP BY city;
CREATE TABLE city_total (LIKE by_city, PRIMARY KEY (city));
SELECT protonbase.create_sink('by_city', 'city_total');
SQL

pg_recvlogical --dbname="$database" --slot=city_total --create-slot --plugin=test_decoding
trap 'pg_recvlogical --dbname="$database" --slot=city_total --drop-slot' EXIT

sql <<'SQL'
INSERT INTO sale VALUES (3, 'Oslo', 5), (4, 'Pune', 8);
DELETE FROM sale WHERE city = 'Lima';
REFRESH MATERIALIZED VIEW by_city;
SQL

# This plugin prints every table.  With pgoutput, as Debezium uses it, a publication picks.
end=$(sql --command='SELECT pg_current_wal_lsn()')
pg_recvlogical --dbname="$database" --slot=city_total --start --endpos="$end" --file=- |
    grep '^table public.city_total:'
