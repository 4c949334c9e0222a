-- $1 to $3: job keys with new scheduler records. $4: for each, how many ms it can wait, or -1 if it is due now. News
-- that a run still goes on can wait, as its samples do in mark_observed.sql.
-- One plan fits all values.
INSERT INTO unsettled (cluster, raw_id, owner, due_at, refresh_at)
SELECT cluster, raw_id, owner, now() + CASE WHEN wait_ms < 0 THEN interval '0' ELSE interval '1 hour' END,
       now() + nullif(wait_ms, -1) * interval '1 ms'
FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[]) AS k (cluster, raw_id, owner, wait_ms)
ORDER BY 1, 2, 3
ON CONFLICT (cluster, raw_id, owner) DO UPDATE
SET due_at = least(unsettled.due_at, excluded.due_at), refresh_at = coalesce(unsettled.refresh_at, excluded.refresh_at)
WHERE excluded.due_at < unsettled.due_at OR unsettled.refresh_at IS NULL
