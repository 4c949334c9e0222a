-- Queues the jobs that are set aside with the reason $1, or with any for NULL, to go on from the attempt $2.
INSERT INTO unsettled (cluster, raw_id, owner, due_at, attempts)
SELECT DISTINCT cluster, raw_id, owner, now(), $2::integer FROM run
WHERE set_aside IS NOT NULL AND set_aside = coalesce($1, set_aside)
ORDER BY 1, 2, 3
ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET attempts = excluded.attempts WHERE unsettled.attempts = 0
