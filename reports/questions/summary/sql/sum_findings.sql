-- $1 to $8: as in sum_usage.sql. $9, $10: the moments at which the period starts and ends.
-- A row for each kind of finding in the period's booked runs, the costliest first, with its worst case. What is at
-- stake is split at the period's ends as the charge is.
WITH found AS NOT MATERIALIZED (
    SELECT cluster, raw_id, owner, ordinal, f->>'id' COLLATE "C" AS id,
           coalesce((f->>'at_stake_hours')::float8, 0) * CASE WHEN ended_at <= started_at THEN 1 ELSE
               date_part('epoch', least(ended_at, $10::timestamptz) - greatest(started_at, $9::timestamptz)) /
               date_part('epoch', ended_at - started_at) END AS hours
    FROM chosen_runs($1, $2, $3, $4, $5, $6, $7, $8), json_array_elements(findings) f
    WHERE booked AND finding_ids <> '' AND ran_in(started_at, ended_at, $9, $10)
      AND ($9 IS NULL OR started_at >= (SELECT earliest_start($9)))
), kinds AS (
    -- Numbers of one width sort as text, so max finds the worst run's key without sorting them all.
    SELECT id, count(*) AS runs, sum(hours) AS hours,
           max(ARRAY[lpad((hours * 1e6)::bigint::text, 19, '0'), raw_id, cluster, owner, ordinal::text]) AS worst
    FROM found GROUP BY id
)
SELECT json_build_object(
    'id', id, 'runs', runs, 'at_stake_hours', round(hours::numeric, 6)::float8,
    'worst', (SELECT json_build_object('cluster', cluster, 'job_id', job_id, 'user', "user", 'finding', f)
              FROM visible_runs($1, $2), json_array_elements(findings) f
              WHERE raw_id = worst[2] AND cluster = worst[3] AND owner = worst[4] AND ordinal = worst[5]::integer
                AND f->>'id' = id LIMIT 1))
FROM kinds
ORDER BY hours DESC, runs DESC, id
