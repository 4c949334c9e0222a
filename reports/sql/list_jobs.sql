-- $1, $2: the viewer. $3 to $8: user, account, cluster, partition, state, finding. $9, $10: the period, and $17 what
-- earliest_start says of it. $11, $16: the cursor as JSON, and its rank. $12: how many. $13: part of the name,
-- or the id. $14: the sort, as rank_of takes it. $15: whether it ascends.
-- The runs of a page's jobs, in order, with their job's place and rank. Account, partition, finding and period look at
-- any of a job's runs. Unknown ranks come last, and equal ones go by their start.
-- Every CASE on a parameter is gone before planning, which leaves conditions and orders that an index serves.
WITH jobs AS NOT MATERIALIZED (
    SELECT *, (started_at, length(raw_id), raw_id, cluster, owner, ordinal) <
              (($11::json->>0)::timestamptz, length($11->>1), $11->>1, $11->>2, $11->>3, ($11->>4)::bigint) AS earlier,
              (started_at, length(raw_id), raw_id, cluster, owner, ordinal) >
              (($11->>0)::timestamptz, length($11->>1), $11->>1, $11->>2, $11->>3, ($11->>4)::bigint) AS later,
           rank_of(j, $14) AS rank,
           passes(NULL, account, NULL, partition, NULL, findings, NULL, $4, NULL, $6, NULL, $8) AND
               ran_in(started_at, ended_at, $9, $10) AS fits,
           num_nonnulls($4, $6, $8, $9, $10) > 0 AND EXISTS (
               SELECT FROM chosen_runs($1, $2, NULL, $4, NULL, $6, NULL, $8) r
               WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since)
                 AND ran_in(r.started_at, r.ended_at, $9, $10) OFFSET 0) AS any_fits
    FROM chosen_runs($1, $2, $3, NULL, $5, NULL, $7, NULL) j
    WHERE $13::text IS NULL OR strpos(lower(name), lower($13)) > 0 OR $13 IN (job_id, raw_id, parent_id)
), regular AS NOT MATERIALIZED (
    -- Nearly all: the latest run says who sees the job, who pays, and when it was over.
    SELECT * FROM jobs
    WHERE latest AND irregular IS NOT TRUE AND ($4 IS NULL OR account = $4) AND ($10 IS NULL OR started_at < $10)
      AND ($9 IS NULL OR (started_at >= $17::timestamptz AND
                          greatest(started_at, coalesce(ended_at, 'infinity')) >= $9))
      AND (num_nonnulls($6, $8, $9) = 0 OR fits OR (first_started_at IS NOT NULL AND any_fits))
), known AS (
    SELECT rank, started_at, raw_id, cluster, owner, ordinal, job_since FROM regular
    WHERE rank >= 0 AND ($11 IS NULL OR ($16::bigint >= 0 AND CASE
        WHEN $14 = 0 AND $15 THEN later
        WHEN $14 = 0 THEN earlier
        WHEN $15 THEN (rank, started_at) >= ($16, ($11->>0)::timestamptz) AND (rank > $16 OR later)
        ELSE (rank, started_at) <= ($16, ($11->>0)::timestamptz) AND (rank < $16 OR earlier) END))
    ORDER BY CASE WHEN $15 THEN rank END, CASE WHEN NOT $15 THEN rank END DESC,
             CASE WHEN $15 THEN started_at END, CASE WHEN NOT $15 THEN started_at END DESC,
             CASE WHEN $15 THEN (length(raw_id), raw_id, cluster, owner, ordinal) END,
             CASE WHEN NOT $15 THEN (length(raw_id), raw_id, cluster, owner, ordinal) END DESC
    LIMIT $12::integer
), unknown AS (
    SELECT rank, started_at, raw_id, cluster, owner, ordinal, job_since FROM regular
    WHERE $14 > 1 AND rank = -1 AND (SELECT count(*) FROM known) < $12
      AND ($11 IS NULL OR $16 >= 0 OR CASE WHEN $15 THEN later ELSE earlier END)
    ORDER BY CASE WHEN $15 THEN started_at END, CASE WHEN NOT $15 THEN started_at END DESC,
             CASE WHEN $15 THEN (length(raw_id), raw_id, cluster, owner, ordinal) END,
             CASE WHEN NOT $15 THEN (length(raw_id), raw_id, cluster, owner, ordinal) END DESC
    LIMIT $12
), few AS (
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
    FROM (TABLE known UNION ALL TABLE unknown UNION ALL
          SELECT seen_rank, started_at, raw_id, cluster, owner, ordinal, job_since FROM few
          WHERE $11 IS NULL OR CASE WHEN seen_rank = $16 THEN CASE WHEN $15 THEN later ELSE earlier END
                                    WHEN least(seen_rank, $16) < 0 THEN seen_rank < 0
                                    ELSE (seen_rank > $16) = $15 END) found
    ORDER BY place LIMIT $12
)
SELECT place::text, rank::text, r.*, json '[]' AS by_node
FROM page j, LATERAL (SELECT * FROM visible_runs($1, $2) r
                      WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since)
                      OFFSET 0) r
ORDER BY j.place, r.ordinal
