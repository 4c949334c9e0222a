-- Every correction by an admin, oldest first. The LIKE only saves parsing every record.
SELECT said::jsonb FROM statement
WHERE said::text LIKE '%corrected_start%' AND said::jsonb->>'event' = 'correction'
ORDER BY (said::jsonb->>'started_at')::timestamptz
