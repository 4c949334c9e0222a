-- One row for each job key that any table knows and that does not wait to be derived: its scheduler records, days
-- and net ledger entries, and how many rows it has in audit_runs.sql.
SELECT json_build_object(
    'cluster', k.cluster, 'raw_id', k.raw_id,
    'records', (SELECT json_agg(said) FROM statement s
                   WHERE k.owner = '' AND (s.cluster, s.raw_id) = (k.cluster, k.raw_id)),
    'runs', (SELECT count(*) FROM run r WHERE (r.raw_id, r.cluster, r.owner) = (k.raw_id, k.cluster, k.owner)),
    'jobs', (SELECT json_agg(j ORDER BY started_at IS NULL, job_since) FROM job j
             WHERE (j.raw_id, j.cluster, j.owner) = (k.raw_id, k.cluster, k.owner)),
    'unstarted', (SELECT json_agg(u) FROM unstarted u
                  WHERE (u.raw_id, u.cluster, u.owner) = (k.raw_id, k.cluster, k.owner)),
    'earlier_runs', (SELECT json_agg(e ORDER BY ordinal) FROM earlier_run e
                     WHERE (e.raw_id, e.cluster, e.owner) = (k.raw_id, k.cluster, k.owner)),
    'days', (SELECT json_agg(d ORDER BY d.ordinal, d.part, d.day) FROM run_day d
             WHERE (d.raw_id, d.cluster, d.owner) = (k.raw_id, k.cluster, k.owner)),
    'ledger', (SELECT json_agg(net)
               FROM (SELECT started_at, submitted_at, "user", account, partition, class, day, rate_version,
                            sum(charged_us) AS charged_us, sum(gpu_ms) AS gpu_ms
                     FROM ledger l
                     WHERE (l.raw_id, l.cluster, l.owner) = (k.raw_id, k.cluster, k.owner) AND kind = 'usage'
                     GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 HAVING sum(charged_us) <> 0 OR sum(gpu_ms) <> 0) net))
FROM (SELECT cluster, raw_id, owner FROM any_run
      UNION SELECT cluster, raw_id, owner FROM job
      UNION SELECT cluster, raw_id, owner FROM earlier_run
      UNION SELECT cluster, raw_id, '' FROM statement
      UNION SELECT cluster, raw_id, owner FROM run_day
      UNION SELECT cluster, raw_id, owner FROM ledger WHERE kind = 'usage'
      EXCEPT SELECT cluster, raw_id, owner FROM unsettled
      ORDER BY 1, 2, 3) k
