-- For each cluster, how many rows of run_finding are missing or left over. A wrong row counts as both.
WITH both_sides AS (
    SELECT 1 AS sign, raw_id, cluster, owner, ordinal, finding, finding_ids, "user", account, partition, state,
           started_at, ended_at, at_stake, day, overnight
    FROM run_finding
    UNION ALL
    SELECT -1, raw_id, cluster, owner, ordinal, id, finding_ids, "user", account, partition, state,
           started_at, greatest(started_at, ended_at), round(at_stake_hours * 1e6::float8)::bigint,
           (started_at AT TIME ZONE timezone)::date,
           (ended_at AT TIME ZONE timezone)::date > (started_at AT TIME ZONE timezone)::date
    FROM run, json_to_recordset(findings) found (id text, at_stake_hours float8), (SELECT timezone FROM site) site
    WHERE booked
), wrong AS (
    SELECT cluster, raw_id, owner, day FROM both_sides
    GROUP BY raw_id, cluster, owner, ordinal, finding, finding_ids, "user", account, partition, state,
             started_at, ended_at, at_stake, day, overnight
    HAVING sum(sign) <> 0
)
SELECT json_build_object('what', 'findings', 'cluster', cluster, 'count', count(*), 'first', min(day), 'last', max(day))
FROM wrong w
WHERE NOT EXISTS (SELECT FROM unsettled u WHERE (u.cluster, u.raw_id, u.owner) = (w.cluster, w.raw_id, w.owner))
GROUP BY cluster ORDER BY cluster
