-- For each cluster, how many rollups of usage are wrong, missing or left over. Changes that wait in sum_change are in
-- run_day already, so they are taken off what is due; one of them may hold the longest wait. This adds up in numeric,
-- which cannot overflow.
WITH single AS (
    SELECT u.* FROM run_day d, usage_of(d, 1) u WHERE d.booked
    UNION ALL
    SELECT u.* FROM sum_change c, unnest(c.days) d, usage_of(d, -sign) u
), due AS (
    SELECT s.shape, first_day AS day,
           ARRAY[its_user, its_account, its_cluster, its_partition, its_class, its_state] AS names,
           digest_of(its_user, its_account, its_cluster, its_partition, its_class, its_state) AS digest,
           sum(charged_us) AS charged_us,
           ARRAY[sum(days), sum(runs), sum(waits), sum(wastes), sum(cpu_ms), sum(gpu_ms), sum(core_us),
                 sum(cpu_capped_us), sum(cpu_available_us), sum(gpu_busy_us), sum(gpu_measured_us),
                 sum(memory_used_mib_ms), sum(memory_held_mib_ms), sum(covered_core_us), sum(wasted_us),
                 sum(memory_core_us), sum(failed_us), sum(timeout_us), sum(wait_ms)] AS others,
           max(max_wait_ms) FILTER (WHERE days > 0) AS max_wait_ms,
           max(max_wait_ms) FILTER (WHERE days < 0) AS waiting_ms
    FROM single, sums_for(day, "user", account, cluster, partition, class, state) s
    GROUP BY s.shape, first_day, its_user, its_account, its_cluster, its_partition, its_class, its_state
), kept AS (
    SELECT shape, day, ARRAY["user", account, cluster, partition, class, state] AS names, digest,
           sum(charged_us) AS charged_us,
           ARRAY[sum(days), sum(runs), sum(waits), sum(wastes), sum(cpu_ms), sum(gpu_ms), sum(core_us),
                 sum(cpu_capped_us), sum(cpu_available_us), sum(gpu_busy_us), sum(gpu_measured_us),
                 sum(memory_used_mib_ms), sum(memory_held_mib_ms), sum(covered_core_us), sum(wasted_us),
                 sum(memory_core_us), sum(failed_us), sum(timeout_us), sum(wait_ms)] AS others,
           max(max_wait_ms) AS max_wait_ms
    FROM usage_sum GROUP BY shape, day, digest, "user", account, cluster, partition, class, state
), wrong AS (
    SELECT shape, day, coalesce(kept.names[3], due.names[3]) AS cluster,
           abs(coalesce(due.charged_us, 0) - coalesce(kept.charged_us, 0)) AS off_us
    FROM due FULL JOIN kept USING (shape, day, digest)
    WHERE due.max_wait_ms IS DISTINCT FROM greatest(kept.max_wait_ms, waiting_ms)
       OR CASE WHEN kept.names IS NULL THEN 0 <> ANY (due.others || due.charged_us)
               ELSE (due.names, due.charged_us, due.others) IS DISTINCT FROM
                    (kept.names, kept.charged_us, kept.others) END
)
SELECT json_build_object('what', 'sums of usage', 'cluster', cluster, 'count', sum(count), 'first', min(first),
                         'last', max(last), 'at_stake_us', least(max(off_us), 9e18)::bigint)
FROM (SELECT cluster, count(*), min(day) AS first, max(day) AS last, sum(off_us) AS off_us
      FROM wrong GROUP BY cluster, shape) shapes
GROUP BY cluster ORDER BY cluster
