-- Locks job keys of the queue. $1: also those that are not yet due, unless they have failed. $2: an owner, or NULL.
-- Until this transaction ends, a writer of new facts about these keys waits.
SELECT cluster, raw_id, owner, ctid::text AS row FROM unsettled
WHERE attempts = 0 AND due_at < 'infinity' AND (due_at <= now() OR ($1::boolean AND failure IS NULL))
  AND ($2::text IS NULL OR owner = $2)
ORDER BY due_at LIMIT 500 FOR UPDATE SKIP LOCKED
