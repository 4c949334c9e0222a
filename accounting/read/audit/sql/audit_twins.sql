-- Array tasks and heterogeneous components that are stored both under their raw id and under the name that people know.
SELECT json_build_object('cluster', r.cluster, 'job_id', r.job_id, 'started_at', r.started_at, 'raw_id', r.raw_id,
                         'charged_us', twin.charged_us)
FROM run twin JOIN run r ON (r.job_id, r.cluster, r.owner, r.started_at) = (twin.raw_id, twin.cluster, twin.owner, twin.started_at)
WHERE twin.raw_id ~ '[_+]' AND twin.owner = '' AND r.job_id <> r.raw_id AND r.booked AND twin.booked
  AND r.charged_us > 0 AND twin.charged_us > 0
ORDER BY r.cluster, r.started_at, r.job_id
