-- $1, $2: the viewer's user and accounts. $3 to $8: user, account, cluster, partition, state, finding.
-- $9, $10: the first day, and the day after the last. $11: the keys to group by, as an array.
-- A row for each group of booked runs, and one for all provisional ones. They come in no order.
-- The sums are text, because they need not fit 64 bits. usage.c may put tally in the place of sum.
SELECT booked,
       CASE WHEN 'user' = ANY ($11::text[]) AND booked THEN "user" END COLLATE "C" AS "user",
       CASE WHEN 'account' = ANY ($11) AND booked THEN account END COLLATE "C" AS account,
       CASE WHEN 'cluster' = ANY ($11) AND booked THEN cluster END COLLATE "C" AS cluster,
       CASE WHEN 'partition' = ANY ($11) AND booked THEN partition END COLLATE "C" AS partition,
       CASE WHEN 'class' = ANY ($11) AND booked THEN class END COLLATE "C" AS class,
       to_char(min(day) FILTER (WHERE 'month' = ANY ($11))::timestamp, 'YYYY-MM') AS month,
       to_char(min(day) FILTER (WHERE 'day' = ANY ($11))::timestamp, 'YYYY-MM-DD') AS day,
       sum(runs)::text AS runs, sum(cpu_ms)::text AS cpu_ms, sum(gpu_ms)::text AS gpu_ms,
       sum(core_us)::text AS core_us, sum(charged_us)::text AS charged_us,
       sum(cpu_capped_us)::text AS cpu_capped_us, sum(cpu_available_us)::text AS cpu_available_us,
       sum(gpu_busy_us)::text AS gpu_busy_us, sum(gpu_measured_us)::text AS gpu_measured_us,
       sum(memory_used_mib_ms)::text AS memory_used_mib_ms, sum(memory_held_mib_ms)::text AS memory_held_mib_ms,
       sum(covered_core_us)::text AS covered_core_us, sum(wastes)::text AS wastes,
       sum(wasted_us)::text AS wasted_us, sum(failed_us)::text AS failed_us, sum(timeout_us)::text AS timeout_us,
       sum(waits)::text AS waits, sum(wait_ms)::text AS wait_ms, max(max_wait_ms) AS max_wait_ms
FROM chosen_usage($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) u
GROUP BY 1, 2, 3, 4, 5, 6, CASE WHEN 'day' = ANY ($11) AND booked THEN u.day
                                WHEN 'month' = ANY ($11) AND booked THEN span_start('month', u.day) END
