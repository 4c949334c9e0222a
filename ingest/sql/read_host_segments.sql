-- $1 cluster, $2 raw id, $3 owner, $4 host. Its segments, and whether each has been in full detail for $5 ms.
SELECT record, id, coalesce(detailed_since <= now() - $5::bigint * interval '1 ms', false), at, checksum
FROM observation o, LATERAL (SELECT * FROM segment WHERE observation_id = o.id OFFSET 0) s
WHERE (cluster, raw_id, owner, host) = ($1::text, $2::text, $3::text, $4::text)
ORDER BY id, at
