-- Brings chain_link up to date for the runs with the repeat keys $1 that lie between $3 and $4, and queues the jobs
-- whose runs do not agree with it. $2: the users of those that timed out. $5: as in take_chain_changes.sql.
-- A run's next link is the user's next like job. If another started beside it, they are a sweep and no chain. So are an
-- array's tasks, unless one after another times out; but a task can go on in the same task of the next array. Asking
-- for more time makes a job a second try.
WITH alike AS MATERIALIZED (
    SELECT "user", repeat_key, cluster, raw_id, parent_id, state, started_at, ended_at, time_limit_ms, carried_on,
           carries_on, coalesce(submitted_at, started_at) AS submitted_at,
           state = 'timeout' AND latest AND started_at >= $3 AND ended_at <= $4 AS stopped,
           CASE WHEN parent_id IS NOT NULL THEN substring(job_id FROM '[_+[][0-9]+') END AS task
    FROM run
    WHERE "user" = ANY ($2::text[]) AND repeat_key = ANY ($1::bigint[]) AND owner = ''
      AND (ended_at >= $3::timestamptz OR ended_at IS NULL) AND started_at <= $4::timestamptz + $5::interval
), followed AS (
    SELECT *, lag(started_at) OVER by_start AS last_start, lead(raw_id) OVER by_start AS next_raw_id,
           lead(started_at) OVER by_start AS next_started_at, lead(submitted_at) OVER by_start AS next_submitted_at,
           lead(time_limit_ms) OVER by_start AS next_limit_ms, lead(carries_on) OVER by_start AS next_knows,
           lead(parent_id) OVER by_start AS next_parent_id, lead(state) OVER by_start AS next_state
    FROM (SELECT *, task AS series FROM alike WHERE task IS NOT NULL UNION ALL SELECT *, NULL FROM alike) runs
    WINDOW by_start AS (PARTITION BY repeat_key, "user", series ORDER BY started_at, raw_id)
), wanted AS (
    SELECT DISTINCT ON (cluster, raw_id, started_at)
           cluster, raw_id, started_at, ended_at, repeat_key, next_raw_id, next_started_at,
           carried_on AND next_knows AS known
    FROM followed
    WHERE stopped AND last_start IS DISTINCT FROM started_at AND next_started_at > started_at
      AND next_started_at BETWEEN ended_at - interval '1 minute' AND ended_at + $5
      AND next_submitted_at <= ended_at + interval '24 hours' AND (next_limit_ms > time_limit_ms) IS NOT TRUE
      AND (series IS NOT NULL OR coalesce(parent_id, next_parent_id) IS NULL
           OR (parent_id = next_parent_id AND next_state = 'timeout'))
    ORDER BY cluster, raw_id, started_at, series NULLS LAST
), compared AS (
    SELECT *, stored IS NULL AS is_new
    FROM wanted
    FULL JOIN (SELECT *, ctid AS stored FROM chain_link
               WHERE repeat_key = ANY ($1) AND started_at >= $3 AND ended_at <= $4) links
        USING (cluster, raw_id, started_at, ended_at, repeat_key, next_raw_id, next_started_at)
), removed AS (
    DELETE FROM chain_link WHERE ctid = ANY (ARRAY(SELECT stored FROM compared WHERE known IS NULL))
), added AS (
    INSERT INTO chain_link
    SELECT cluster, raw_id, started_at, ended_at, repeat_key, next_raw_id, next_started_at FROM compared WHERE is_new
), queued AS (
    INSERT INTO unsettled (cluster, raw_id, owner, due_at)
    SELECT DISTINCT cluster, id, '', now() FROM compared, unnest(ARRAY[raw_id, next_raw_id]) id
    WHERE is_new OR known IS NOT TRUE ORDER BY 1, 2
    ON CONFLICT (cluster, raw_id, owner) DO UPDATE SET due_at = least(unsettled.due_at, now())
    RETURNING 1
)
SELECT count(*) FROM queued
