-- $1: subjects, as JSON. Sorted, so that two writers cannot deadlock.
INSERT INTO observation (cluster, raw_id, owner, host, token)
SELECT DISTINCT r.cluster, r.raw_id, r.owner, r.host, r.token
FROM json_populate_recordset(NULL::observation, $1::json) r
WHERE NOT EXISTS (SELECT FROM observation o
                  WHERE (o.cluster, o.raw_id, o.owner, o.host, o.token) = (r.cluster, r.raw_id, r.owner, r.host, r.token))
ORDER BY 1, 2, 3, 4, 5
ON CONFLICT DO NOTHING
