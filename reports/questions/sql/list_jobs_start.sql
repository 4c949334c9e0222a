-- How list_jobs_walk.sql and list_jobs.sql begin.
-- $1, $2: the viewer. $3 to $8: user, account, cluster, partition, state, finding. $9, $10: the period. $11, $16: the
-- cursor as JSON, and its rank. $12: how many. $13: part of the name, or the id. $14: the sort, as rank_of takes it.
-- $15: whether it ascends.
-- Account, partition, finding and period look at any of a job's runs. Unknown ranks come last, and equal ones go by
-- their start.
WITH jobs AS NOT MATERIALIZED (
    SELECT *, (started_at, length(raw_id), raw_id, cluster, owner, ordinal) <
              (($11::json->>0)::timestamptz, length($11->>1), $11->>1, $11->>2, $11->>3, ($11->>4)::bigint) AS earlier,
              (started_at, length(raw_id), raw_id, cluster, owner, ordinal) >
              (($11->>0)::timestamptz, length($11->>1), $11->>1, $11->>2, $11->>3, ($11->>4)::bigint) AS later,
           rank_of(j, $14) AS rank,
           passes(NULL, account, NULL, partition, NULL, finding_ids, NULL, $4, NULL, $6, NULL, $8) AND
               ran_in(started_at, ended_at, $9, $10) AS fits,
           num_nonnulls($4, $6, $8, $9, $10) > 0 AND EXISTS (
               SELECT FROM chosen_runs($1, $2, NULL, $4, NULL, $6, NULL, $8) r
               WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since)
                 AND ran_in(r.started_at, r.ended_at, $9, $10) OFFSET 0) AS any_fits
    FROM chosen_runs($1, $2, $3, NULL, $5, NULL, $7, NULL) j
    WHERE $13::text IS NULL OR strpos(lower(name), lower($13)) > 0 OR $13 IN (job_id, raw_id, parent_id)
)
