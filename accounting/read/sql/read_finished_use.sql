-- $1: accounts, one on a line, or NULL for all. $2: as of this time, or NULL. $3: the unit. $4: the first day wanted.
-- $5: the last entry that the rollup has. Gives the rollup's months, and what must be added to them: the entries that
-- it lacks and, with the opposite sign, those that it has but that were posted too late.
WITH corrections AS (
    SELECT account, day, sum(sign * charged_us::numeric) AS charged_us, sum(sign * gpu_ms::numeric) AS gpu_ms
    FROM ledger, LATERAL (SELECT (posted_at <= coalesce($2::timestamptz, 'infinity'))::integer -
                                 (id <= $5::bigint)::integer AS sign) s
    WHERE ((id > $5 AND id <= (SELECT max(id) FROM ledger)) OR posted_at > $2) AND day >= $4::date
      AND account IS NOT NULL AND ($1::text IS NULL OR account = ANY (string_to_array($1, E'\n')))
    GROUP BY account, day
)
(SELECT month, account, days FROM ledger_month
 WHERE unit = $3 AND month > $4 - 31 AND ($1 IS NULL OR account = ANY (string_to_array($1, E'\n')))
 ORDER BY month)
UNION ALL
(SELECT month, account, days FROM corrections, use_by_unit(day, charged_us, gpu_ms) WHERE unit = $3 ORDER BY month)
ORDER BY month
