-- Queues runs to be derived again: those that started from $1 and before $2, or whose findings' version is not $3.
INSERT INTO unsettled
SELECT DISTINCT cluster, raw_id, owner, now() FROM run
WHERE (started_at >= $1::timestamptz AND started_at < $2::timestamptz) OR findings_version <> $3::integer
ORDER BY 1, 2, 3
ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET due_at = excluded.due_at
