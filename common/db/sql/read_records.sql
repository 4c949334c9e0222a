-- $1 cluster, $2 raw id, $3 owner. One row for each observation: its records, end to end.
SELECT (SELECT string_agg(record, ''::bytea)
        FROM (SELECT record FROM event WHERE observation_id = o.id
              UNION ALL SELECT record FROM chunk WHERE observation_id = o.id) AS records)
FROM observation o
WHERE (cluster, raw_id, owner) = ($1::text, $2::text, $3::text)
