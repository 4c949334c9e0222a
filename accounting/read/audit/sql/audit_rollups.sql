-- $1: what the rollups are called. This ends a query that defines `wrong`.
-- For each cluster, how many of their rows are wrong, missing or left over. Each level has the same hours, so those at
-- stake are the most by which one level is off.
SELECT json_build_object('what', $1::text, 'cluster', cluster, 'count', sum(count), 'first', min(first),
                         'last', max(last),
                         'at_stake_us', CASE WHEN count(error) > 0 THEN least(max(error), 9e18)::bigint END)
FROM (SELECT cluster, count(*), min(day) AS first, max(day) AS last, sum(error) AS error
      FROM wrong GROUP BY cluster, level) levels
GROUP BY cluster ORDER BY cluster
