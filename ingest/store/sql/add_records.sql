-- $1: records, end to end, in base64. $2: the open partition. $3: for each record, its kind, observation, first and
-- last time, checksum, offset and size. They are sorted, so that two writers cannot deadlock.
-- One plan fits all values.
WITH records (bytes) AS MATERIALIZED (
    SELECT decode($1, 'base64')
), given AS (
    SELECT n[i] AS kind, n[i + 1] AS id, timestamptz 'epoch' + (n[i + 2] || ' ms')::interval AS at,
           n[i + 3] AS last_ms, n[i + 4] AS checksum,
           substring((TABLE records) FROM n[i + 5]::integer + 1 FOR n[i + 6]::integer) AS record
    FROM (SELECT $3::bigint[]) numbers (n), generate_series(1, cardinality($3::bigint[]), 7) i
), chunks AS (
    INSERT INTO chunk SELECT id, at, checksum, record, $2::integer FROM given WHERE kind = 0 ON CONFLICT DO NOTHING
), events AS (
    INSERT INTO event SELECT id, at, checksum, record FROM given WHERE kind = 1 ON CONFLICT DO NOTHING
)
INSERT INTO segment
SELECT id, at, timestamptz 'epoch' + (last_ms || ' ms')::interval, CASE WHEN kind = 2 THEN now() END, checksum, record
FROM given WHERE kind >= 2
ON CONFLICT DO NOTHING
