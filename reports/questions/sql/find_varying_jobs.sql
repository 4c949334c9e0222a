-- $1, $2: the viewer. The runs that they see of the jobs whose runs differ in user or account.
SELECT r.*, json '[]' AS by_node
FROM (SELECT raw_id, cluster, owner, job_since FROM job WHERE visibility_varies AND sees($1, $2, "user", account)
      UNION
      SELECT raw_id, cluster, owner, job_since FROM earlier_run
      WHERE visibility_varies AND sees($1, $2, run_user, account)) varying_jobs
     JOIN visible_runs_and_unstarted($1, $2) r USING (raw_id, cluster, owner, job_since)
ORDER BY raw_id, cluster, owner, ordinal
