-- Open runs whose time limit ran out over a day ago. A suspended run's clock stands still.
SELECT json_build_object('cluster', cluster, 'job_id', job_id, 'started_at', started_at, 'charged_us', charged_us,
                         'time_limit_ms', time_limit_ms, 'overdue_ms', overdue_ms)
FROM run r, LATERAL (SELECT (extract(epoch FROM now() - started_at) * 1000)::bigint - time_limit_ms AS overdue_ms) late
WHERE ended_at IS NULL AND time_limit_ms > 0 AND overdue_ms > 24 * 3600 * 1000 AND state IS DISTINCT FROM 'suspended'
  AND NOT EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (r.cluster, r.raw_id, r.owner))
ORDER BY cluster, started_at, raw_id
