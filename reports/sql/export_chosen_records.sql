-- Follows export_chosen.sql, and chooses as export_chosen_statements.sql does.
SELECT json_build_object('owner', owner, 'record', encode(record, 'base64'))
FROM visible_runs($1, $2) v JOIN observation o USING (cluster, raw_id, owner),
     LATERAL (SELECT * FROM event WHERE observation_id = o.id
              UNION ALL SELECT * FROM chunk WHERE observation_id = o.id OFFSET 0) records
WHERE (v.raw_id, v.cluster, v.owner, v.job_since) IN (SELECT raw_id, cluster, owner, job_since FROM chosen)
  AND v.ordinal = (
    SELECT ordinal FROM spans r, greatest(r.started_at - at, at - r.ended_at, interval '0') AS distance
    WHERE (r.raw_id, r.cluster, r.owner) = (v.raw_id, v.cluster, v.owner) AND distance <= interval '10 minutes'
    ORDER BY distance, ordinal DESC
    LIMIT 1)
ORDER BY cluster, raw_id, owner, host, token, at, checksum
