-- A run that missed its deadline counts among timeout_hours. The days of such runs are taken out of the rollups by the
-- old definition, and put back by the new one.

-- Writers of runs wait from here on, and are refused afterwards if they are of an earlier release.
SELECT pg_advisory_xact_lock(1785684596, 100 + lane) FROM generate_series(0, 3) lane;
SELECT fold_sums(true);

-- The rollup by day and state tells which days have such runs, so no other day is read.
CREATE TABLE deadline_days AS
SELECT array_agg(d) AS days
FROM run_day d
WHERE booked AND state = 'deadline'
  AND day = ANY (ARRAY(SELECT DISTINCT day FROM usage_sum WHERE shape = 1 AND state = 'deadline'))
GROUP BY day;

SELECT add_to_sums(ARRAY[ROW(0, -1, days)::sum_change]) FROM deadline_days;

-- What a row of run_day adds to a sum or, with a sign of -1, takes from it. The states that have failed and those that
-- have timed out are the same as in model/run/states.c.
CREATE OR REPLACE FUNCTION usage_of(d run_day, sign bigint) RETURNS SETOF usage_sum
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT NULL::integer, d.day, NULL::bytea, d.booked, d."user", d.account, d.cluster, d.partition, d.class, d.state,
           sign, sign * d.runs, sign * (d.wait_ms IS NOT NULL)::integer, sign * (d.wasted_us IS NOT NULL)::integer,
           sign * d.cpu_ms, sign * d.gpu_ms, sign * d.core_us, sign * d.charged_us, sign * d.cpu_capped_us,
           sign * d.cpu_available_us, sign * d.gpu_busy_us, sign * d.gpu_measured_us, sign * d.memory_used_mib_ms,
           sign * d.memory_held_mib_ms, sign * d.covered_core_us, sign * coalesce(d.wasted_us, 0),
           CASE WHEN d.memory_held_mib_ms > 0 THEN sign * d.core_us ELSE 0 END,
           CASE WHEN d.state IN ('failed', 'out_of_memory', 'node_fail', 'boot_fail') THEN sign * d.charged_us
                ELSE 0 END,
           CASE WHEN d.state IN ('timeout', 'deadline') THEN sign * d.charged_us ELSE 0 END,
           sign * coalesce(d.wait_ms, 0), d.wait_ms, 0
$$;

SELECT add_to_sums(ARRAY[ROW(0, 1, days)::sum_change]) FROM deadline_days;

DROP TABLE deadline_days;
