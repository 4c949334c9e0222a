-- A scheduler's jobs that only collectors know of, a day after their last sample.
SELECT json_build_object('cluster', cluster, 'job_id', job_id, 'started_at', started_at, 'charged_us', charged_us,
                         'elapsed_ms', elapsed_ms)
FROM run r
WHERE source = 'collector' AND owner = '' AND started_at + elapsed_ms * interval '1 ms' < now() - interval '1 day'
  AND NOT EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (r.cluster, r.raw_id, r.owner))
ORDER BY cluster, started_at, raw_id
