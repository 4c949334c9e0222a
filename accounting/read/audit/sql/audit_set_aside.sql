-- Jobs that were derived without their samples, and whether that is news. A self run's own times prove nothing.
SELECT json_build_object(
    'cluster', cluster, 'job_id', min(job_id), 'started_at', min(started_at), 'owner', owner, 'reason', min(set_aside),
    'recent', now() - interval '7 days' < greatest(
        max(coalesce(ended_at, now())) FILTER (WHERE owner = ''),
        (SELECT max(stored_at) FROM observation o WHERE (o.cluster, o.raw_id, o.owner) = (r.cluster, r.raw_id, r.owner))))
FROM run r WHERE set_aside IS NOT NULL
GROUP BY cluster, raw_id, owner
ORDER BY cluster, raw_id, owner
