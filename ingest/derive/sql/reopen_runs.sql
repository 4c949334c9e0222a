-- Queues runs as history: those that started from $1 and before $2, or whose findings' version is not $3. A key that
-- already waits with new facts becomes due.
INSERT INTO unsettled
SELECT cluster, raw_id, owner, timestamptz 'infinity' FROM run
WHERE (started_at >= $1::timestamptz AND started_at < $2::timestamptz)
   OR findings_version < $3::integer OR findings_version > $3 -- an index cannot serve <>
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET due_at = now() WHERE unsettled.due_at < 'infinity'
