-- $1 to $10: as in sum_usage.sql.
-- A row for each class and day, in that order. Days count from 1970. Only running_core_us is of provisional runs.
SELECT json_build_object(
    'cluster', cluster, 'class', class, 'day', day - '1970-01-01',
    'running_core_us', (sum(d.core_us) FILTER (WHERE NOT booked))::float8,
    'core_us', (sum(d.core_us) FILTER (WHERE booked))::float8,
    'charged_us', (sum(d.charged_us) FILTER (WHERE booked))::float8,
    'wasted_us', (sum(wasted_us) FILTER (WHERE booked))::float8,
    'cpu_capped_us', (sum(d.cpu_capped_us) FILTER (WHERE booked))::float8,
    'cpu_available_us', (sum(d.cpu_available_us) FILTER (WHERE booked))::float8,
    'covered_core_us', (sum(covered_core_us) FILTER (WHERE booked))::float8,
    'gpu_us', (sum(gpu_ms) FILTER (WHERE booked) * 1000)::float8,
    'gpu_busy_us', (sum(gpu_busy_us) FILTER (WHERE booked))::float8,
    'gpu_measured_us', (sum(gpu_measured_us) FILTER (WHERE booked))::float8,
    'memory_core_us', (sum(d.core_us) FILTER (WHERE booked AND memory_held_mib_ms > 0))::float8)
FROM visible_runs($1, $2) r JOIN run_day d USING (cluster, raw_id, owner, ordinal)
WHERE (booked OR provisional) AND ($3::text IS NULL OR "user" = $3) AND ($4::text IS NULL OR account = $4)
  AND ($5::text IS NULL OR cluster = $5) AND ($6::text IS NULL OR partition = $6)
  AND ($7::text IS NULL OR state = $7)
  AND ($8::text IS NULL OR findings @> jsonb_build_array(jsonb_build_object('id', $8)))
  AND ($9::date IS NULL OR day >= $9) AND ($10::date IS NULL OR day < $10)
GROUP BY cluster, class, day
ORDER BY cluster, class, day
