-- Follows export_chosen.sql. A job's runs are worked out together, so one chosen run brings the others that the
-- viewer may see. A reused id has jobs of several people: a statement belongs to the run that is nearest in time, and
-- one that is far from all is of a run that has not been worked out yet.
SELECT json_build_object('type', 'statement', 'data', said)
FROM visible_runs($1, $2) v JOIN statement s USING (cluster, raw_id),
     CAST(coalesce(said->>'corrected_start', said->>'started_at') AS timestamptz) AS at
WHERE v.owner = '' AND (v.raw_id, v.cluster, v.owner, v.job_since) IN (SELECT raw_id, cluster, owner, job_since FROM chosen)
  AND v.ordinal = (
    SELECT ordinal FROM spans r, greatest(r.started_at - at, at - r.ended_at, interval '0') AS distance
    WHERE (r.raw_id, r.cluster, r.owner) = (v.raw_id, v.cluster, '') AND distance <= interval '10 minutes'
    ORDER BY distance, r.started_at <> at, r.submitted_at IS DISTINCT FROM (said->>'submitted_at')::timestamptz,
             ordinal DESC
    LIMIT 1)
ORDER BY raw_id, cluster, digest
