-- $1, $2: the viewer's user and account. $3 to $8: user, account, cluster, partition, state, finding.
-- $9, $10: the period. $11: the cursor, as JSON. $12: how many.
-- One row for each job, newest first: its runs. Account, partition, finding and period look at any of them.
SELECT (SELECT json_agg(r ORDER BY ordinal) FROM visible_runs($1, $2) r
        WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since))
FROM visible_runs($1, $2) j
WHERE (latest OR ($2 IS NOT NULL AND NOT EXISTS ( -- a requeued job may have moved to another account
          SELECT FROM visible_runs($1, $2) r
          WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since)
            AND r.ordinal > j.ordinal)))
  AND ($3::text IS NULL OR "user" = $3) AND ($5::text IS NULL OR cluster = $5) AND ($7::text IS NULL OR state = $7)
  AND (num_nonnulls($4::text, $6::text, $8::text, $9::timestamptz, $10::timestamptz) = 0 OR EXISTS (
      SELECT FROM visible_runs($1, $2) r
      WHERE (r.raw_id, r.cluster, r.owner, r.job_since) = (j.raw_id, j.cluster, j.owner, j.job_since)
        AND ($4 IS NULL OR r.account = $4) AND ($6 IS NULL OR r.partition = $6)
        AND ($8 IS NULL OR r.findings @> jsonb_build_array(jsonb_build_object('id', $8)))
        AND ($9 IS NULL OR r.ended_at IS NULL OR r.ended_at > $9 OR r.started_at >= $9)
        AND ($10 IS NULL OR r.started_at < $10)))
  AND ($11::json IS NULL OR (started_at, length(raw_id), raw_id, cluster, owner, ordinal) <
       (($11->>0)::timestamptz, length($11->>1), $11->>1, $11->>2, $11->>3, ($11->>4)::bigint))
ORDER BY started_at DESC, length(raw_id) DESC, raw_id DESC, cluster DESC, owner DESC, ordinal DESC
LIMIT $12::integer
