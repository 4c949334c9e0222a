-- Like audit_usage_sums.sql, for the ranks that a job's latest run keeps of the whole job.
SELECT json_build_object('what', 'ranks of jobs', 'cluster', cluster, 'count', count(*),
                         'first', min(started_at)::date, 'last', max(started_at)::date)
FROM run j
WHERE ((latest AND ordinal > 0) OR num_nonnulls(first_started_at, job_ranks, irregular) > 0)
  AND NOT EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (j.cluster, j.raw_id, j.owner))
  AND (SELECT (j.first_started_at, j.job_ranks, j.irregular) IS DISTINCT FROM
              (s.first_started_at, s.job_ranks, s.irregular)
       FROM (SELECT) one LEFT JOIN whole_job(j) s ON true)
GROUP BY cluster ORDER BY cluster
