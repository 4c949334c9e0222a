-- Job keys that could not be derived, with one of them, and how long the most overdue key has waited.
SELECT json_build_object(
    'failing', count(failure),
    'overdue_ms', (extract(epoch FROM now() - min(due_at) FILTER (WHERE isfinite(due_at))) * 1000)::bigint,
    'first', (SELECT to_json(u) FROM unsettled u WHERE failure IS NOT NULL ORDER BY cluster, raw_id, owner LIMIT 1))
FROM unsettled
