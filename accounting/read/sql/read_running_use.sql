-- $1: accounts, one on a line, or NULL for all. $2: the unit. $3: the first day wanted.
-- What runs that are not final have used so far, in the form of ledger_month.
SELECT month, account, days
FROM (SELECT account, day, sum(charged_us) AS charged_us, sum(gpu_ms) AS gpu_ms FROM run_day
      WHERE provisional AND NOT booked AND (owner = '' OR cluster = 'local') AND day >= $3::date
        AND account IS NOT NULL AND ($1::text IS NULL OR account = ANY (string_to_array($1, E'\n')))
      GROUP BY account, day) running,
     use_by_unit(day, charged_us, gpu_ms)
WHERE unit = $2
ORDER BY month
