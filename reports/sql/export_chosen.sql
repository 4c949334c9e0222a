-- The start of every export of runs. $1, $2: the viewer's user and account. $3 to $8: user, account, cluster,
-- partition, state, finding. $9, $10: the period, which holds a run's end, so that adjoining periods share no run.
WITH chosen AS NOT MATERIALIZED (
    SELECT * FROM visible_runs($1, $2)
    WHERE ($3::text IS NULL OR "user" = $3) AND ($4::text IS NULL OR account = $4)
      AND ($5::text IS NULL OR cluster = $5) AND ($6::text IS NULL OR partition = $6)
      AND ($7::text IS NULL OR state = $7)
      AND ($8::text IS NULL OR findings @> jsonb_build_array(jsonb_build_object('id', $8)))
      AND ($9::timestamptz IS NULL OR ended_at >= $9) AND ($10::timestamptz IS NULL OR ended_at < $10)
), spans AS NOT MATERIALIZED (
    -- A run whose end was never heard of must not reach into the next job with its id, which may be another's.
    SELECT cluster, raw_id, owner, ordinal, submitted_at, started_at, coalesce(ended_at, (
        SELECT r.started_at + r.elapsed_ms * interval '1 millisecond' FROM run later
        WHERE (later.raw_id, later.cluster, later.owner) = (r.raw_id, r.cluster, r.owner)
          AND later.job_since > r.job_since
        LIMIT 1)) AS ended_at
    FROM run r
)
