-- $1: a time, or NULL for now. Gives a row if the ledger held GPU time by then. One that began without it has held it
-- since that of its older runs was posted, and any other since its first entry.
SELECT WHERE $1::timestamptz IS NULL
          OR $1 >= (SELECT CASE WHEN gpu_ms IS NULL THEN (SELECT finished_at FROM gpu_backfill) ELSE posted_at END
                    FROM ledger ORDER BY id LIMIT 1)
