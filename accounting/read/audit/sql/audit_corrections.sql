-- Every correction by an admin, in the order of their making. The first test only saves parsing.
SELECT said::jsonb FROM statement
WHERE said::text LIKE '%corrected_start%' AND said::jsonb->>'event' = 'correction'
ORDER BY (said::jsonb->>'started_at')::timestamptz
