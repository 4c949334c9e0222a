-- How many days of the ledger's rollup are wrong, missing or left over. No row if none is.
WITH due AS (
    SELECT account, day, sum(charged_us) AS charged_us, sum(gpu_ms) * 1000 AS gpu_us FROM ledger
    WHERE id <= (SELECT rolled_up_to FROM balance_state) AND account IS NOT NULL GROUP BY 1, 2
), kept AS (
    SELECT account, month + day - 1 AS day, sum(us) FILTER (WHERE unit = 'charged_hours') AS charged_us,
           sum(us) FILTER (WHERE unit = 'gpu_hours') AS gpu_us
    FROM ledger_month, sum_by_day(days) GROUP BY 1, 2
), differences AS (
    SELECT day, coalesce(due.charged_us, 0) - coalesce(kept.charged_us, 0) AS charged_us,
           coalesce(due.gpu_us, 0) - coalesce(kept.gpu_us, 0) AS gpu_us
    FROM due FULL JOIN kept USING (account, day)
)
SELECT json_build_object('what', 'sums of the ledger', 'count', count(*), 'first', min(day), 'last', max(day),
                         'at_stake_us', least(sum(abs(charged_us)), 9e18)::bigint)
FROM differences WHERE charged_us <> 0 OR gpu_us <> 0
HAVING count(*) > 0
