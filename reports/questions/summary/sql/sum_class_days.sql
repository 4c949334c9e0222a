-- $1 to $10: as in sum_usage.sql.
-- A row for each class and day, in that order. Days count from 1970. Only running_core_us is of provisional runs.
SELECT json_build_object(
    'cluster', cluster, 'class', class, 'day', day - '1970-01-01',
    'running_core_us', (sum(core_us) FILTER (WHERE NOT booked))::float8,
    'core_us', (sum(core_us) FILTER (WHERE booked))::float8,
    'charged_us', (sum(charged_us) FILTER (WHERE booked))::float8,
    'wasted_us', CASE WHEN sum(wastes) FILTER (WHERE booked) > 0
                      THEN (sum(wasted_us) FILTER (WHERE booked))::float8 END,
    'cpu_capped_us', (sum(cpu_capped_us) FILTER (WHERE booked))::float8,
    'cpu_available_us', (sum(cpu_available_us) FILTER (WHERE booked))::float8,
    'covered_core_us', (sum(covered_core_us) FILTER (WHERE booked))::float8,
    'gpu_us', (sum(gpu_ms) FILTER (WHERE booked) * 1000)::float8,
    'gpu_busy_us', (sum(gpu_busy_us) FILTER (WHERE booked))::float8,
    'gpu_measured_us', (sum(gpu_measured_us) FILTER (WHERE booked))::float8,
    'memory_core_us', (sum(memory_core_us) FILTER (WHERE booked))::float8)
FROM chosen_usage($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, '{cluster,class,day}')
GROUP BY cluster, class, day
ORDER BY cluster COLLATE "C", class COLLATE "C", day
