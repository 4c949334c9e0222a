-- The next of the regular jobs, which are nearly all: their latest run says who sees them, who pays, and when they were
-- over. $17: what earliest_start says of $9. $18: those of unknown rank, instead of the others.
-- Every CASE on a parameter is gone before planning, which leaves conditions and orders that an index serves.
SELECT json_build_object('rank', rank, 'started_at', started_at, 'raw_id', raw_id, 'cluster', cluster, 'owner', owner,
                         'ordinal', ordinal, 'job_since', job_since)
FROM (
    SELECT rank, started_at, raw_id, cluster, owner, ordinal, job_since FROM jobs
    WHERE latest AND irregular IS NOT TRUE AND ($4 IS NULL OR account = $4) AND ($10 IS NULL OR started_at < $10)
      AND ($9 IS NULL OR (started_at >= $17::timestamptz AND
                          greatest(started_at, coalesce(ended_at, 'infinity')) >= $9))
      AND (num_nonnulls($6, $8, $9) = 0 OR fits OR (first_started_at IS NOT NULL AND any_fits))
      AND CASE WHEN $18 THEN rank = -1 ELSE rank >= 0 END
      AND CASE WHEN $11 IS NULL OR ($18 AND $16::bigint >= 0) THEN true
               WHEN $18 OR $14 = 0 THEN CASE WHEN $15 THEN later ELSE earlier END
               WHEN $16 < 0 THEN false
               WHEN $15 THEN (rank, started_at) >= ($16, ($11->>0)::timestamptz) AND (rank > $16 OR later)
               ELSE (rank, started_at) <= ($16, ($11->>0)::timestamptz) AND (rank < $16 OR earlier) END
    ORDER BY CASE WHEN $15 THEN rank END, CASE WHEN NOT $15 THEN rank END DESC,
             CASE WHEN $15 THEN started_at END, CASE WHEN NOT $15 THEN started_at END DESC,
             CASE WHEN $15 THEN (length(raw_id), raw_id, cluster, owner, ordinal) END,
             CASE WHEN NOT $15 THEN (length(raw_id), raw_id, cluster, owner, ordinal) END DESC
    LIMIT $12::integer) found
