-- $1: job keys, as JSON. Posts what their booked runs now cost, less what the ledger already holds for them.
WITH k AS (
    SELECT cluster, raw_id, owner FROM json_populate_recordset(NULL::unsettled, $1::json)
), amounts AS (
    SELECT cluster, raw_id, owner, started_at, submitted_at, r."user", r.account, r.partition, class, day, rate_version,
           d.charged_us, d.gpu_ms
    FROM k JOIN run r USING (cluster, raw_id, owner) JOIN run_day d USING (cluster, raw_id, owner, ordinal)
    WHERE r.booked
    UNION ALL
    SELECT cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day, rate_version,
           -charged_us, -coalesce(gpu_ms, 0)
    FROM k JOIN ledger USING (cluster, raw_id, owner)
    WHERE kind = 'usage'
)
INSERT INTO ledger (cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day,
                    rate_version, charged_us, gpu_ms, kind)
SELECT cluster, raw_id, owner, started_at, submitted_at, "user", account, partition, class, day, rate_version,
       sum(charged_us), sum(gpu_ms), 'usage'
FROM amounts
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
HAVING sum(charged_us) <> 0 OR sum(gpu_ms) <> 0
ORDER BY 1, 2, 3, 4, 10, 11
