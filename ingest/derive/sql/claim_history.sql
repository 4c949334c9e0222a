-- Like claim_unsettled.sql, for the keys that wait only because the rules have changed.
DELETE FROM unsettled
WHERE ctid = ANY (ARRAY(SELECT ctid FROM unsettled WHERE due_at >= 'infinity'
                        ORDER BY due_at LIMIT 2000 FOR UPDATE SKIP LOCKED))
RETURNING cluster, raw_id, owner
