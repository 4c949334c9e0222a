-- $1, $2: the viewer's user and accounts. $3 to $8: user, account, cluster, partition, state, finding.
-- $9, $10: the first day, and the day after the last. $11: the keys to group by, as an array.
-- A row for each group of booked runs, and totals of the booked and of the provisional, which have no keys. The sums
-- are whole numerics. They come in no order.
WITH groups AS MATERIALIZED (
    SELECT booked,
           CASE WHEN 'user' = ANY ($11::text[]) THEN "user" END COLLATE "C" AS "user",
           CASE WHEN 'account' = ANY ($11) THEN account END COLLATE "C" AS account,
           CASE WHEN 'cluster' = ANY ($11) THEN cluster END COLLATE "C" AS cluster,
           CASE WHEN 'partition' = ANY ($11) THEN partition END COLLATE "C" AS partition,
           CASE WHEN 'class' = ANY ($11) THEN class END COLLATE "C" AS class,
           CASE WHEN 'day' = ANY ($11) THEN day
                WHEN 'month' = ANY ($11) THEN span_start('month', day) END AS day,
           sum(runs) AS runs, sum(cpu_ms) AS cpu_ms, sum(gpu_ms) AS gpu_ms, sum(core_us) AS core_us,
           sum(charged_us) AS charged_us, sum(cpu_capped_us) AS cpu_capped_us,
           sum(cpu_available_us) AS cpu_available_us, sum(gpu_busy_us) AS gpu_busy_us,
           sum(gpu_measured_us) AS gpu_measured_us, sum(memory_used_mib_ms) AS memory_used_mib_ms,
           sum(memory_held_mib_ms) AS memory_held_mib_ms, sum(covered_core_us) AS covered_core_us,
           sum(wasted_us) FILTER (WHERE wastes > 0) AS wasted_us, sum(failed_us) AS failed_us,
           sum(timeout_us) AS timeout_us, sum(waits) AS waits, sum(wait_ms) AS wait_ms, max(max_wait_ms) AS max_wait_ms
    FROM chosen_usage($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
    GROUP BY 1, 2, 3, 4, 5, 6, 7
), results AS (
    SELECT booked, true AS keyed, "user", account, cluster, partition, class, day,
           runs, cpu_ms, gpu_ms, core_us, charged_us, cpu_capped_us, cpu_available_us, gpu_busy_us, gpu_measured_us,
           memory_used_mib_ms, memory_held_mib_ms, covered_core_us, wasted_us, failed_us, timeout_us, waits, wait_ms,
           max_wait_ms
    FROM groups WHERE booked
    UNION ALL
    SELECT booked, false, NULL, NULL, NULL, NULL, NULL, NULL,
           sum(runs), sum(cpu_ms), sum(gpu_ms), sum(core_us), sum(charged_us), sum(cpu_capped_us),
           sum(cpu_available_us), sum(gpu_busy_us), sum(gpu_measured_us), sum(memory_used_mib_ms),
           sum(memory_held_mib_ms), sum(covered_core_us), sum(wasted_us), sum(failed_us), sum(timeout_us), sum(waits),
           sum(wait_ms), max(max_wait_ms)
    FROM groups GROUP BY booked
)
SELECT booked, keyed, "user", account, cluster, partition, class,
       to_char(day::timestamp, 'YYYY-MM') AS month, to_char(day::timestamp, 'YYYY-MM-DD') AS day,
       runs, cpu_ms, gpu_ms, core_us, charged_us, cpu_capped_us, cpu_available_us, gpu_busy_us, gpu_measured_us,
       memory_used_mib_ms, memory_held_mib_ms, covered_core_us, wasted_us, failed_us, timeout_us, waits, wait_ms,
       max_wait_ms::numeric
FROM results
