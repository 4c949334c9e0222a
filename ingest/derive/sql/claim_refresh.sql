-- Like claim_unsettled.sql, for running jobs that have new samples. It takes at most 50 keys or 100 node-hours, so
-- that a job which ends meanwhile does not wait long.
WITH oldest AS (
    SELECT ctid, * FROM unsettled WHERE refresh_at <= now()
    ORDER BY refresh_at LIMIT 50 FOR UPDATE SKIP LOCKED
), weighed AS (
    SELECT ctid, sum((SELECT sum(covered_ms) FROM run r
                      WHERE (r.raw_id, r.cluster, r.owner) = (k.raw_id, k.cluster, k.owner)))
                 OVER (ORDER BY refresh_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before_ms
    FROM oldest k
)
DELETE FROM unsettled WHERE ctid = ANY (ARRAY(SELECT ctid FROM weighed WHERE coalesce(before_ms, 0) < 100 * 3600000))
RETURNING cluster, raw_id, owner
