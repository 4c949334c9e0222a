-- $1 cluster, $2 raw id, $3 owner. One row for each observation: its events, segments and chunks, end to end.
-- model/segment/sample_cache.h reads them.
SELECT (SELECT string_agg(record, ''::bytea ORDER BY at) FROM node_record WHERE observation_id = o.id) AS bytes
FROM observation o
WHERE (cluster, raw_id, owner) = ($1::text, $2::text, $3::text)
