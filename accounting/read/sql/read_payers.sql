-- $1: an account, or NULL for all. $2: as of this time, or NULL. $3: the unit.
-- The accounts that can draw on the same grants as that one, with a row for each grant of their own, if any.
WITH tops AS (
    SELECT account FROM valid_grants($2)
    WHERE unit = $3 AND ($1::text IS NULL OR account = ANY (ARRAY(SELECT account FROM ancestors($1, $2)) || $1))
), payers AS (
    SELECT account, max(parent) AS parent
    FROM (SELECT account, NULL AS parent FROM tops
          UNION ALL SELECT * FROM descendants(ARRAY(SELECT DISTINCT account FROM tops), $2)) found
    GROUP BY account
)
SELECT p.account, parent, id, amount_us, from_day, to_day
FROM payers p LEFT JOIN valid_grants($2) g ON g.account = p.account AND unit = $3
ORDER BY p.account
