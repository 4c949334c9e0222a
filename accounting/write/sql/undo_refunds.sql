-- $1 to $4: the run's cluster, raw id, owner and start. $5 reason, $6 author.
-- Cancels its refunds, and those of the job's runs that a later record has moved or replaced. Gives their sum.
WITH posted AS (
    INSERT INTO refund (kind, cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day,
                        rate_version, charged_us, reason, author)
    SELECT 'refund', cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day,
           rate_version, -sum(charged_us), $5, $6
    FROM refund f
    WHERE cluster = $1 AND raw_id = $2 AND owner = $3
      AND (started_at = $4::timestamptz
           OR NOT EXISTS (SELECT FROM run r
                          WHERE (r.raw_id, r.cluster, r.owner, r.started_at) = (f.raw_id, f.cluster, f.owner, f.started_at)))
    GROUP BY 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
    HAVING sum(charged_us) <> 0
    ORDER BY day, class
    RETURNING charged_us
)
SELECT coalesce(sum(charged_us), 0)::bigint FROM posted
