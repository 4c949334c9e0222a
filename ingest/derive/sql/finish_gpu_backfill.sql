-- A restored ledger may begin without GPU time. Its runs are queued with it, so once no job is due, that is posted.
INSERT INTO gpu_backfill
SELECT WHERE (SELECT gpu_ms IS NULL FROM ledger ORDER BY id LIMIT 1) AND NOT EXISTS (TABLE gpu_backfill)
         AND NOT EXISTS (SELECT FROM unsettled WHERE due_at <= now())
