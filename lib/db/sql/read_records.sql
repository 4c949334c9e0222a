-- $1 cluster, $2 raw id, $3 owner. The job's events, segments and chunks, for model/segment/sample_cache.h.
-- The reader cannot stop the rows, so none comes after the one that passes $4 records, and they are empty after $5 bytes.
SELECT CASE WHEN sum(length(record)) OVER (ROWS UNBOUNDED PRECEDING) - length(record) <= $5::bigint THEN record END AS bytes
FROM observation o,
     -- OFFSET 0 keeps this a loop over the job's observations: partitions of chunks have no statistics.
     LATERAL (SELECT record FROM node_record WHERE observation_id = o.id OFFSET 0) r
WHERE (cluster, raw_id, owner) = ($1::text, $2::text, $3::text)
LIMIT $4::bigint + 1
