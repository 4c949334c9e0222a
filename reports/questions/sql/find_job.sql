-- $1, $2: the viewer's user and account. $3 the id, $4 whether it is a raw one, $5 cluster, $6 user.
-- $7: how many to read at most, whichever come first; or null.
-- Every run, and every job that ended while pending, that the id could mean; jt_job_choose picks among them.
-- One plan fits all values.
SELECT * FROM (
    SELECT * FROM visible_runs_and_unstarted($1, $2)
    WHERE (raw_id = $3::text OR (job_id = $3 AND job_id <> raw_id) OR parent_id = $3
           -- Slurm: a range of pending tasks, which may hold this one
           OR (parent_id = substring($3 FROM '^([0-9]+)_[0-9]+$') AND started_at IS NULL AND job_id LIKE '%]')
           -- PBS: an array with its server, and a job with its server's short name
           OR parent_id = substring($3 FROM '^([0-9]+[[][]])[.]')
           OR (raw_id = split_part($3, '.', 1) AND starts_with(job_id, $3 || '.')))
      AND (NOT $4::boolean OR raw_id = $3)
      AND ($5::text IS NULL OR cluster = $5) AND ($6::text IS NULL OR "user" = $6)
    LIMIT $7::bigint) found
LEFT JOIN run_nodes USING (cluster, raw_id, owner, ordinal)
ORDER BY started_at, length(raw_id), raw_id, ordinal
