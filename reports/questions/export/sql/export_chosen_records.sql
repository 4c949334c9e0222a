-- Follows export_chosen.sql, and chooses as export_chosen_statements.sql does. A segment travels whole, so it goes with
-- the job of either of its ends, unless that would show samples of a run that the viewer may not see.
SELECT json_build_object('owner', owner, 'record', encode(record, 'base64'))
FROM observation o, LATERAL (SELECT * FROM node_record WHERE observation_id = o.id OFFSET 0) records
WHERE (raw_id, cluster, owner) IN (SELECT raw_id, cluster, owner FROM chosen)
  AND (SELECT bool_and(v.ordinal IS NOT NULL)
              AND bool_or(EXISTS (SELECT FROM chosen c WHERE (c.raw_id, c.cluster, c.owner, c.job_since)
                                                           = (o.raw_id, o.cluster, o.owner, v.job_since) OFFSET 0))
       FROM (SELECT at UNION SELECT last_at) ends (moment)
       CROSS JOIN LATERAL (
           SELECT ordinal FROM spans r, greatest(r.started_at - moment, moment - r.ended_at, interval '0') AS distance
           WHERE (r.raw_id, r.cluster, r.owner) = (o.raw_id, o.cluster, o.owner) AND distance <= interval '10 minutes'
             AND during && tstzrange(moment - interval '10 minutes', moment + interval '10 minutes', '[]')
           ORDER BY distance, ordinal DESC
           LIMIT 1) nearest
       LEFT JOIN LATERAL ( -- OFFSET 0 keeps the ordinal in the index's condition
           SELECT ordinal, job_since FROM visible_runs($1, $2) v
           WHERE (v.raw_id, v.cluster, v.owner, v.ordinal) = (o.raw_id, o.cluster, o.owner, nearest.ordinal)
           OFFSET 0) v ON true)
ORDER BY cluster, raw_id, owner, host, token, at, checksum
