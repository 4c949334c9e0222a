-- $1: an account, or NULL for all. $2: as of this time, or NULL. $3: the unit. $4: how many days the burn rate spans.
-- What the draw-down needs: the grants, the accounts that share them, each with its grants in the order of drawing,
-- and their use by day. Both are referred to by their place in the list. Days count from 1970.
WITH tree AS MATERIALIZED (
    SELECT account COLLATE "C", ancestor COLLATE "C" FROM ancestry($2::timestamptz)
), valid AS (
    SELECT * FROM valid_grants($2) WHERE unit = $3
), tops AS (
    SELECT account FROM valid
    WHERE $1::text IS NULL OR account = $1 OR account IN (SELECT ancestor FROM tree WHERE account = $1)
    UNION SELECT $1 WHERE $1 IS NOT NULL
), accounts AS (
    SELECT account, row_number() OVER (ORDER BY account) - 1 AS place,
           ARRAY(SELECT ancestor FROM tree WHERE tree.account = a.account) AS ancestors
    FROM (SELECT account FROM tops UNION SELECT account FROM tree WHERE ancestor IN (TABLE tops)) a
), grants AS (
    SELECT valid.*, cardinality(ancestors) AS depth, row_number() OVER (ORDER BY id) - 1 AS place
    FROM valid JOIN accounts USING (account)
), today AS (
    SELECT (now() AT TIME ZONE timezone)::date AS day FROM site
), since AS (
    SELECT least(min(from_day), (TABLE today) - $4::integer) AS day FROM grants
), amounts AS (
    -- Deriving updates the ledger and the rollups together, so for the present the quicker rollups will do.
    SELECT place, day, false AS running, CASE $3 WHEN 'gpu_hours' THEN gpu_ms * 1000.0 ELSE charged_us END AS us
    FROM (SELECT place, s.* FROM accounts a,
               LATERAL (SELECT day, gpu_ms, charged_us FROM usage_sum
                        WHERE account = a.account AND shape = 6 AND day >= (TABLE since) OFFSET 0) s
          UNION ALL
          SELECT place, day, gpu_ms, charged_us FROM (SELECT d.* FROM sum_change, unnest(days) d) d
          JOIN accounts USING (account) WHERE day >= (TABLE since)) booked
    WHERE $2 IS NULL AND ($3 = 'charged_hours' OR EXISTS (TABLE grants))
    UNION ALL
    SELECT place, day, false, charged_us FROM accounts JOIN ledger USING (account)
    WHERE $3 = 'charged_hours' AND day >= (TABLE since) AND (posted_at <= $2 OR ($2 IS NULL AND kind <> 'usage'))
    UNION ALL
    SELECT place, day, true, CASE $3 WHEN 'gpu_hours' THEN gpu_ms * 1000.0 ELSE charged_us END
    FROM accounts JOIN run_day USING (account)
    WHERE $2 IS NULL AND EXISTS (TABLE grants) AND day >= (TABLE since)
      AND provisional AND NOT booked AND (owner = '' OR cluster = 'local')
), use AS (
    SELECT place, day, running, round(sum(us)) AS us FROM amounts GROUP BY 1, 2, 3
)
SELECT json_build_object(
    'today', (TABLE today) - '1970-01-01',
    'grants', (SELECT json_agg(json_build_object('id', id, 'account', account, 'amount_us', amount_us,
                                                 'from', from_day - '1970-01-01', 'to', to_day - '1970-01-01')
                               ORDER BY place) FROM grants),
    'accounts', (SELECT json_agg(json_build_object('account', account, 'grants', ARRAY(
                            SELECT g.place FROM grants g WHERE g.account = a.account OR g.account = ANY (ancestors)
                            ORDER BY to_day, depth DESC, id)) ORDER BY place) FROM accounts a),
    'use', (SELECT json_agg(json_build_array(place, day - '1970-01-01', running, us::text) ORDER BY running, day, place)
            FROM use WHERE us <> 0))
