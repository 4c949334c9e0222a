-- The runs of a page's jobs, in order, with their job's place and rank. $17: what list_jobs_walk.sql found.
-- One plan fits all values.
, few AS (
    -- The irregular jobs, and those that went on after the period: each by the last run that the viewer sees.
    SELECT j.*, CASE $14 WHEN 0 THEN 0 ELSE coalesce(
               (SELECT ranks[$14] FROM ranks_of_job($1, $2, j.cluster, j.raw_id, j.owner, j.job_since)), -1)
                END AS seen_rank
    FROM (SELECT raw_id, cluster, owner, job_since FROM run WHERE irregular
          UNION ALL
          SELECT raw_id, cluster, owner, job_since FROM run
          WHERE first_started_at < $10 AND started_at >= $10 AND NOT irregular) k,
         LATERAL (SELECT * FROM jobs
                  WHERE (raw_id, cluster, owner, job_since) = (k.raw_id, k.cluster, k.owner, k.job_since)
                    AND (num_nonnulls($4, $6, $8, $9, $10) = 0 OR any_fits)
                    AND ordinal = (SELECT max(ordinal + 0) FROM visible_runs($1, $2) r
                                   WHERE (r.raw_id, r.cluster, r.owner, r.job_since) =
                                         (k.raw_id, k.cluster, k.owner, k.job_since))
                  OFFSET 0) j
), page AS (
    SELECT *, row_number() OVER (ORDER BY rank < 0,
                  CASE WHEN $15 THEN (rank, started_at, length(raw_id), raw_id, cluster, owner, ordinal) END,
                  CASE WHEN NOT $15 THEN (rank, started_at, length(raw_id), raw_id, cluster, owner, ordinal) END DESC
              ) AS place
    FROM (SELECT * FROM json_to_recordset($17::json) AS (
              rank bigint, started_at timestamptz, raw_id text COLLATE "C", cluster text COLLATE "C",
              owner text COLLATE "C", ordinal integer, job_since timestamptz)
          UNION ALL
          SELECT seen_rank, started_at, raw_id, cluster, owner, ordinal, job_since FROM few
          WHERE $11 IS NULL OR CASE WHEN seen_rank = $16::bigint THEN CASE WHEN $15 THEN later ELSE earlier END
                                    WHEN least(seen_rank, $16) < 0 THEN seen_rank < 0
                                    ELSE (seen_rank > $16) = $15 END) found
    ORDER BY place LIMIT $12::integer
)
SELECT place, rank, r.*, json '[]' AS by_node
FROM page j, LATERAL (SELECT * FROM visible_runs($1, $2) r
                      WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since)
                      OFFSET 0) r
ORDER BY j.place, r.ordinal
