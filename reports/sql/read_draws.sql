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
), use AS (
    SELECT place, day, false AS running, sum(charged_us) AS us
    FROM accounts JOIN ledger USING (account)
    WHERE $3 = 'charged_hours' AND day >= (TABLE since) AND posted_at <= coalesce($2, 'infinity')
    GROUP BY 1, 2
    UNION ALL
    SELECT place, day, NOT booked, CASE $3 WHEN 'gpu_hours' THEN sum(gpu_ms) * 1000 ELSE sum(d.charged_us) END
    FROM accounts JOIN run USING (account) JOIN run_day d USING (cluster, raw_id, owner, ordinal)
    WHERE $2 IS NULL AND EXISTS (TABLE grants) AND day >= (TABLE since)
      AND ((booked AND $3 = 'gpu_hours') OR (provisional AND (owner = '' OR cluster = 'local')))
    GROUP BY 1, 2, 3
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
