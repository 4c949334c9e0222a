-- Finished runs of a minute or more without a sample. Only those count that started on a day with samples from their
-- cluster, between that day's first and last. Samples of a run that has just ended may be on their way.
WITH sampled AS (
    SELECT cluster, started_at, coalesce(ended_at, started_at + elapsed_ms * interval '1 ms') AS ended_at
    FROM run WHERE owner = '' AND covered_ms > 0
), reporting AS (
    SELECT cluster, day, min(started_at) AS first_at, max(ended_at) AS last_at
    FROM sampled, generate_series(date_trunc('day', started_at), ended_at, interval '1 day') day
    GROUP BY 1, 2
)
SELECT json_build_object('cluster', r.cluster, 'job_id', job_id, 'started_at', started_at, 'hosts', hosts,
                         'elapsed_ms', elapsed_ms)
FROM run r JOIN reporting p ON (p.cluster, p.day) = (r.cluster, date_trunc('day', started_at))
WHERE booked AND owner = '' AND coalesce(covered_ms, 0) = 0 AND elapsed_ms >= 60000 AND set_aside IS NULL
  AND started_at BETWEEN first_at AND last_at AND ended_at < now() - interval '10 minutes'
  AND NOT EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (r.cluster, r.raw_id, r.owner))
ORDER BY r.cluster, started_at, raw_id
