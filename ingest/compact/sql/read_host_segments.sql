-- $1 cluster, $2 raw id, $3 owner, $4 host. At most $7 of its segments, of the day from the first window that has one
-- which is due: in full detail for $5 ms. A window is $6 ms long. Within it, due observations and segments come first.
WITH own AS NOT MATERIALIZED (
    SELECT s.*, date_bin($6::bigint * interval '1 ms', at, 'epoch') AS since,
           coalesce(detailed_since <= now() - $5::bigint * interval '1 ms', false) AS due
    -- OFFSET 0 keeps to the index, also before the table has statistics.
    FROM observation o, LATERAL (SELECT * FROM segment WHERE observation_id = o.id OFFSET 0) s
    WHERE (cluster, raw_id, owner, host) = ($1::text, $2::text, $3::text, $4::text)
), first (day) AS MATERIALIZED ( -- or it may be found again for each segment
    SELECT min(since) FROM own WHERE due
)
SELECT record, observation_id, due, at, checksum
FROM own, first
WHERE at >= day AND at < day + interval '24 hours'
ORDER BY since, bool_or(due) OVER (PARTITION BY since, observation_id) DESC, observation_id, due DESC, at, checksum
LIMIT $7
