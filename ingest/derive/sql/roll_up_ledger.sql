-- $1: the last entry that may be added to ledger_month. $2: how many at most. Gives a row if it added any.
WITH span AS (
    SELECT rolled_up_to, least((SELECT min(id) FROM ledger WHERE id > rolled_up_to) - 1 + $2, $1::bigint) AS last
    FROM balance_state WHERE rolled_up_to < $1
), entries AS NOT MATERIALIZED (
    SELECT * FROM ledger WHERE id > (SELECT rolled_up_to FROM span) AND id <= (SELECT last FROM span)
), sums AS (
    SELECT account, day, sum(charged_us) AS charged_us, sum(gpu_ms) AS gpu_ms FROM entries
    WHERE account IS NOT NULL GROUP BY account, day
), added AS (
    INSERT INTO ledger_month AS kept
    SELECT unit, month, account, string_agg(days, ' ') FROM sums, use_by_unit(day, charged_us, gpu_ms)
    GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    ON CONFLICT (unit, month, account) DO UPDATE
    SET days = (SELECT string_agg(day || ':' || us, ' ') FROM sum_by_day(kept.days || ' ' || excluded.days))
), logged AS (
    INSERT INTO balance_change
    SELECT sum(greatest(charged_us, 0)), sum(greatest(gpu_ms, 0)) FROM entries
    WHERE (SELECT cached_for FROM balance_state) IS NOT NULL HAVING count(*) > 0
)
UPDATE balance_state SET rolled_up_to = last FROM span RETURNING 1
