-- $1 cluster, $2 raw id, $3 owner, $4 why it could not be derived. New facts about the key make it due earlier.
UPDATE unsettled SET due_at = now() + interval '1 hour', refresh_at = NULL, attempts = 0, failure = $4
WHERE (cluster, raw_id, owner) = ($1, $2, $3)
