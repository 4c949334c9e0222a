-- $1 to $4: the run's cluster, raw id, owner and ordinal. $5 the amount, $6 reason, $7 author.
-- Splits the amount over the run's classes and days in proportion to what each still costs. Differences of
-- rounded running totals add up to the amount exactly. Gives the sum that it posted.
WITH net AS (
    SELECT cluster, raw_id, owner, started_at, r.submitted_at, l."user", l.account, l.partition, class, day,
           r.rate_version, sum(l.charged_us) AS us
    FROM run r JOIN ledger l USING (cluster, raw_id, owner, started_at)
    WHERE cluster = $1 AND raw_id = $2 AND owner = $3 AND ordinal = $4
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
    HAVING sum(l.charged_us) > 0
), running AS (
    SELECT *, sum(us) OVER (ORDER BY day, class, account, "user", partition ROWS UNBOUNDED PRECEDING) AS so_far,
           sum(us) OVER () AS whole
    FROM net
), shares AS (
    SELECT *, div(so_far * $5::bigint, whole) - div((so_far - us) * $5::bigint, whole) AS share FROM running
), posted AS (
    INSERT INTO refund (kind, cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day,
                        rate_version, charged_us, reason, author)
    SELECT 'refund', cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day,
           rate_version, -share, $6, $7
    FROM shares
    WHERE share > 0
    ORDER BY day, class
    RETURNING charged_us
)
SELECT coalesce(-sum(charged_us), 0)::bigint FROM posted
