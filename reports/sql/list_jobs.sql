-- $1, $2: the viewer. $3 to $8: user, account, cluster, partition, state, finding. $9, $10: the period.
-- $11, $16: the cursor as JSON, and its rank. $12: how many. $13: part of the name, or the id. $14, $15: sort, sign.
-- One row for each job: its runs, and its rank. Account, partition, finding and period look at any of the runs.
-- Highest rank first, and among equals newest first. A rank only orders; what is shown comes from figures.c.
SELECT json_build_object('rank', rank::text, 'runs', (
           SELECT json_agg(r ORDER BY ordinal) FROM visible_runs($1, $2) r
           WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since)))
FROM visible_runs($1, $2) j,
     LATERAL (SELECT CASE WHEN $14::text = 'start' AND $15::integer = 1 THEN 0 -- a constant, so an index serves
                          WHEN $14 = 'start' THEN -extract(epoch FROM j.started_at)
                          ELSE coalesce($15 * (
         SELECT CASE $14
             WHEN 'elapsed' THEN sum(elapsed_ms)
             WHEN 'charged_hours' THEN sum(charged_us)
             WHEN 'cpu_efficiency' THEN sum(cpu_capped_us) / nullif(sum(cpu_available_us), 0)
             WHEN 'gpu_utilization' THEN sum(gpu_load_ppm * weight) / nullif(sum(gpus_measured * weight), 0)
             WHEN 'memory_efficiency' THEN
                 sum(least(memory_peak_bytes, memory_bytes) * weight) FILTER (WHERE memory_known)
                 / sum(memory_bytes * weight) FILTER (WHERE memory_known) END
         FROM (SELECT *, greatest(elapsed_ms, 1)::numeric AS weight,
                      memory_peak_bytes IS NOT NULL AND memory_bytes > 0 AND NOT memory_partial AS memory_known
               FROM visible_runs($1, $2)) r
         WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since)),
         -1e30) END) ranked (rank) -- unknown comes last either way
WHERE (latest OR ($2 IS NOT NULL AND NOT EXISTS ( -- a requeued job may have moved to another account
          SELECT FROM visible_runs($1, $2) r
          WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since)
            AND r.ordinal > j.ordinal)))
  AND ($3::text IS NULL OR "user" = $3) AND ($5::text IS NULL OR cluster = $5) AND ($7::text IS NULL OR state = $7)
  AND ($13::text IS NULL OR strpos(lower(name), lower($13)) > 0 OR $13 IN (job_id, raw_id, parent_id))
  AND (num_nonnulls($4::text, $6::text, $8::text, $9::timestamptz, $10::timestamptz) = 0 OR EXISTS (
      SELECT FROM visible_runs($1, $2) r
      WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since)
        AND ($4 IS NULL OR r.account = $4) AND ($6 IS NULL OR r.partition = $6)
        AND ($8 IS NULL OR r.findings @> jsonb_build_array(jsonb_build_object('id', $8)))
        AND ($9 IS NULL OR r.ended_at IS NULL OR r.ended_at > $9 OR r.started_at >= $9)
        AND ($10 IS NULL OR r.started_at < $10)))
  AND ($11::json IS NULL OR rank < $16::numeric
       OR (rank = $16::numeric AND (started_at, length(raw_id), raw_id, cluster, owner, ordinal) <
           (($11->>0)::timestamptz, length($11->>1), $11->>1, $11->>2, $11->>3, ($11->>4)::bigint)))
ORDER BY rank DESC, started_at DESC, length(raw_id) DESC, raw_id DESC, cluster DESC, owner DESC, ordinal DESC
LIMIT $12::integer
