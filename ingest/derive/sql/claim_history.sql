-- Like claim_unsettled.sql, for the keys that wait only because the rules have changed.
SELECT cluster, raw_id, owner, ctid::text AS row FROM unsettled WHERE attempts = 0 AND due_at >= 'infinity'
ORDER BY due_at LIMIT 2000 FOR UPDATE SKIP LOCKED
