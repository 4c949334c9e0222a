-- $1 cluster, $2 raw id, $3 owner, $4 host. A day of its segments, from the first that has been in full detail for
-- $5 ms, and whether each has. The windows on either side come too, as not due, since the points to keep
-- depend on them.
WITH own AS NOT MATERIALIZED (
    SELECT id, s.*, coalesce(detailed_since <= now() - $5::bigint * interval '1 ms', false) AS due
    FROM observation o, LATERAL (SELECT * FROM segment WHERE observation_id = o.id OFFSET 0) s
    WHERE (cluster, raw_id, owner, host) = ($1::text, $2::text, $3::text, $4::text)
)
SELECT record, observation_id, due AND at < since + interval '24 hours' AS due, at, checksum
FROM own, (SELECT min(at) FROM own WHERE due) first (since)
WHERE at > since - interval '8 hours' AND at < since + interval '32 hours'
ORDER BY id, at
