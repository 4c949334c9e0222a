-- $1, $2: the viewer's user and account. $3 to $8: user, account, cluster, partition, state, finding.
-- $9, $10: the first day, and the day after the last. $11: the keys to group by, as a comma list.
-- A row for each group of booked runs, and totals of the booked and of the provisional. The sums are exact; only
-- the results are turned into floating point.
WITH days AS (
    SELECT booked, state, extract(epoch FROM started_at - submitted_at) AS wait_seconds, d.*,
           (SELECT array_agg(CASE key WHEN 'user' THEN "user" WHEN 'account' THEN account
                                      WHEN 'cluster' THEN r.cluster WHEN 'partition' THEN partition
                                      WHEN 'class' THEN class WHEN 'month' THEN to_char(day, 'YYYY-MM')
                                      ELSE to_char(day, 'YYYY-MM-DD') END ORDER BY place)
            FROM unnest(string_to_array($11::text, ',')) WITH ORDINALITY AS keys (key, place)) AS keys
    FROM visible_runs($1, $2) r JOIN run_day d USING (cluster, raw_id, owner, ordinal)
    WHERE (booked OR provisional) AND ($3::text IS NULL OR "user" = $3) AND ($4::text IS NULL OR account = $4)
      AND ($5::text IS NULL OR cluster = $5) AND ($6::text IS NULL OR partition = $6)
      AND ($7::text IS NULL OR state = $7)
      AND ($8::text IS NULL OR findings @> jsonb_build_array(jsonb_build_object('id', $8)))
      AND ($9::date IS NULL OR day >= $9) AND ($10::date IS NULL OR day < $10)
)
SELECT json_build_object(
    'booked', booked, 'keys', keys, 'runs', sum(runs),
    'cpu_ms', sum(cpu_ms)::float8, 'gpu_ms', sum(gpu_ms)::float8,
    'core_us', sum(core_us)::float8, 'charged_us', sum(charged_us)::float8,
    'cpu_capped_us', sum(cpu_capped_us)::float8, 'cpu_available_us', sum(cpu_available_us)::float8,
    'gpu_busy_us', sum(gpu_busy_us)::float8, 'gpu_measured_us', sum(gpu_measured_us)::float8,
    'memory_used_mib_ms', sum(memory_used_mib_ms)::float8, 'memory_held_mib_ms', sum(memory_held_mib_ms)::float8,
    'covered_core_us', sum(covered_core_us)::float8, 'wasted_us', sum(wasted_us)::float8,
    'failed_us', coalesce(sum(charged_us) FILTER (WHERE state IN ('failed', 'out_of_memory', 'node_fail', 'boot_fail')), 0)::float8,
    'timeout_us', coalesce(sum(charged_us) FILTER (WHERE state = 'timeout'), 0)::float8,
    'mean_wait_seconds', (avg(wait_seconds) FILTER (WHERE runs = 1 AND wait_seconds >= 0))::float8,
    'max_wait_seconds', (max(wait_seconds) FILTER (WHERE runs = 1 AND wait_seconds >= 0))::float8)
FROM days
GROUP BY GROUPING SETS ((booked, keys), (booked))
HAVING booked OR grouping(keys) = 1
ORDER BY keys
