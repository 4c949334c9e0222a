-- Like claim_unsettled.sql, for running jobs that have new samples. It takes at most 50 keys or 100 node-hours, so
-- that refreshing keeps to its share of the time.
WITH oldest AS (
    SELECT ctid, * FROM unsettled WHERE attempts = 0 AND refresh_at <= now()
    ORDER BY refresh_at LIMIT 50 FOR UPDATE SKIP LOCKED
), weighed AS (
    SELECT *, sum((SELECT sum(covered_ms) FROM run r
                   WHERE (r.raw_id, r.cluster, r.owner) = (k.raw_id, k.cluster, k.owner)))
              OVER (ORDER BY refresh_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before_ms
    FROM oldest k
)
SELECT cluster, raw_id, owner, ctid::text AS row FROM weighed WHERE coalesce(before_ms, 0) < 100 * 3600000
