-- For each cluster, how many rows of usage_sum are wrong, missing or left over. What waits in sum_change is in run_day
-- already: it is taken off the amounts that are due, and may hold the longest wait.
WITH wrong AS (
    SELECT shape, day, coalesce(s.cluster, (net).cluster) AS cluster,
           abs(coalesce((net).charged_us, 0) - coalesce(s.charged_us, 0)) AS off_us
    FROM (SELECT *, (net).shape, (net).day, (net).digest FROM (SELECT * FROM net_usage(NULL, true) OFFSET 0) n) due
    FULL JOIN usage_sum s USING (shape, day, digest)
    WHERE CASE WHEN net IS NOT DISTINCT FROM s AND lost_wait_ms IS NULL THEN false
               WHEN (net).max_wait_ms IS DISTINCT FROM greatest(s.max_wait_ms, lost_wait_ms) THEN true
               WHEN s.shape IS NULL THEN (to_jsonb(net) - 'shape' - 'max_wait_ms') @? '$.* ? (@ > 0 || @ < 0)'
               ELSE to_jsonb(net) - 'max_wait_ms' IS DISTINCT FROM to_jsonb(s) - 'max_wait_ms' END
)
SELECT json_build_object('what', 'sums of usage', 'cluster', cluster, 'count', sum(count), 'first', min(first),
                         'last', max(last), 'at_stake_us', least(max(off_us), 9e18)::bigint)
FROM (SELECT cluster, count(*), min(day) AS first, max(day) AS last, sum(off_us) AS off_us
      FROM wrong GROUP BY cluster, shape) shapes
GROUP BY cluster ORDER BY cluster
