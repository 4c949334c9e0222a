-- The sums of usage as bigint, which PostgreSQL adds up three times as fast as numeric. A sum that outgrows its row
-- goes on in another: a sum is all of its pieces, and only piece 0 is added to.

-- A writer of runs that was left running waits here, and is refused afterwards.
SELECT pg_advisory_xact_lock(1785684596, 100 + lane) FROM generate_series(0, 3) lane;
SELECT pg_advisory_xact_lock(1785684596, 70);

TRUNCATE usage_sum;
ALTER TABLE usage_sum DROP CONSTRAINT usage_sum_pkey, ADD piece integer NOT NULL DEFAULT 0,
    ALTER cpu_ms TYPE bigint, ALTER gpu_ms TYPE bigint, ALTER core_us TYPE bigint, ALTER charged_us TYPE bigint,
    ALTER cpu_capped_us TYPE bigint, ALTER cpu_available_us TYPE bigint, ALTER gpu_busy_us TYPE bigint,
    ALTER gpu_measured_us TYPE bigint, ALTER memory_used_mib_ms TYPE bigint, ALTER memory_held_mib_ms TYPE bigint,
    ALTER covered_core_us TYPE bigint, ALTER wasted_us TYPE bigint, ALTER memory_core_us TYPE bigint,
    ALTER failed_us TYPE bigint, ALTER timeout_us TYPE bigint, ALTER wait_ms TYPE bigint;
ALTER TABLE usage_sum ADD PRIMARY KEY (shape, day, digest, piece);
DROP FUNCTION net_usage, kept_names;

-- Unlike sum, it stays a bigint, and fails if it cannot.
CREATE AGGREGATE tally(bigint) (SFUNC = int8pl, STYPE = bigint, COMBINEFUNC = int8pl, PARALLEL = SAFE);

-- What a row of run_day adds to a sum; or takes from it, with a sign of -1.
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
           CASE WHEN d.state = 'timeout' THEN sign * d.charged_us ELSE 0 END,
           sign * coalesce(d.wait_ms, 0), d.wait_ms, 0
$$;

-- The sums, one in each shape, that a day's usage under these names belongs to.
CREATE FUNCTION sums_for(day date, "user" text, account text, cluster text, partition text, class text, state text)
RETURNS TABLE (shape integer, first_day date, its_user text, its_account text, its_cluster text, its_partition text,
               its_class text, its_state text) LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT shape, jobtally.span_start(span, day), CASE WHEN by_user THEN "user" END,
           CASE WHEN by_account THEN account END, cluster, CASE WHEN by_partition THEN partition END,
           CASE WHEN by_class THEN class END, CASE WHEN by_state THEN state END
    FROM (SELECT shape, span, 'user' = ANY (keeps) AS by_user, 'account' = ANY (keeps) AS by_account,
                 'partition' = ANY (keeps) AS by_partition, 'class' = ANY (keeps) AS by_class,
                 'state' = ANY (keeps) AS by_state
          FROM jobtally.usage_shape OFFSET 0) shapes
$$;

CREATE FUNCTION digest_of("user" text, account text, cluster text, partition text, class text, state text)
RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT substr(sha256(textsend(ARRAY["user", account, cluster, partition, class, state]::text)), 1, 16)
$$;

-- In every shape, what these changes come to. The longest wait is that of what is added, and lost_wait_ms that of
-- what is taken away. The caller has jobtally on its search path.
CREATE FUNCTION net_usage(changes sum_change[]) RETURNS TABLE (net usage_sum, lost_wait_ms bigint)
LANGUAGE sql STABLE AS $$
    WITH single AS (
        SELECT u.* FROM unnest(changes) c, unnest(c.days) d, usage_of(d, sign) u
    ), finest AS MATERIALIZED (
        SELECT day, "user", account, cluster, partition, class, state,
               tally(days) AS days, tally(runs) AS runs, tally(waits) AS waits, tally(wastes) AS wastes,
               tally(cpu_ms) AS cpu_ms, tally(gpu_ms) AS gpu_ms, tally(core_us) AS core_us,
               tally(charged_us) AS charged_us, tally(cpu_capped_us) AS cpu_capped_us,
               tally(cpu_available_us) AS cpu_available_us, tally(gpu_busy_us) AS gpu_busy_us,
               tally(gpu_measured_us) AS gpu_measured_us, tally(memory_used_mib_ms) AS memory_used_mib_ms,
               tally(memory_held_mib_ms) AS memory_held_mib_ms, tally(covered_core_us) AS covered_core_us,
               tally(wasted_us) AS wasted_us, tally(memory_core_us) AS memory_core_us, tally(failed_us) AS failed_us,
               tally(timeout_us) AS timeout_us, tally(wait_ms) AS wait_ms,
               max(max_wait_ms) FILTER (WHERE days > 0) AS gained, max(max_wait_ms) FILTER (WHERE days < 0) AS lost
        FROM single GROUP BY 1, 2, 3, 4, 5, 6, 7
    )
    SELECT ROW(shape, first_day, digest_of(its_user, its_account, its_cluster, its_partition, its_class, its_state),
               true, its_user, its_account, its_cluster, its_partition, its_class, its_state,
               tally(days), tally(runs), tally(waits), tally(wastes), tally(cpu_ms), tally(gpu_ms), tally(core_us),
               tally(charged_us), tally(cpu_capped_us), tally(cpu_available_us), tally(gpu_busy_us),
               tally(gpu_measured_us), tally(memory_used_mib_ms), tally(memory_held_mib_ms), tally(covered_core_us),
               tally(wasted_us), tally(memory_core_us), tally(failed_us), tally(timeout_us), tally(wait_ms),
               max(gained), 0)::usage_sum,
           max(lost)
    FROM finest, sums_for(day, "user", account, cluster, partition, class, state)
    GROUP BY shape, first_day, its_user, its_account, its_cluster, its_partition, its_class, its_state
$$;

-- Drops a sum that has nothing left in it. A maximum cannot be taken back by arithmetic, so if the longest wait was
-- lost, this looks for it again: in the finest shape, or for that one in run_day.
CREATE OR REPLACE FUNCTION mend_sum(s usage_sum, lost_wait_ms bigint) RETURNS void
LANGUAGE plpgsql SET search_path = jobtally SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    form usage_shape;
BEGIN
    SELECT sum(days), max(max_wait_ms) INTO s.days, s.max_wait_ms FROM usage_sum
    WHERE (shape, day, digest) = (s.shape, s.day, s.digest);
    SELECT * INTO form FROM usage_shape WHERE shape = s.shape;
    IF s.days = 0 THEN
        DELETE FROM usage_sum WHERE (shape, day, digest) = (s.shape, s.day, s.digest);
    ELSIF s.max_wait_ms <= lost_wait_ms THEN
        UPDATE usage_sum SET max_wait_ms = (
            SELECT max(max_wait_ms)
            FROM (SELECT u.* FROM run_day d, usage_of(d, 1) u WHERE s.shape = 8 AND d.booked
                  UNION ALL SELECT * FROM usage_sum WHERE s.shape < 8 AND shape = 8) part
            WHERE day >= s.day AND day < span_after(form.span, s.day) AND cluster = s.cluster
              AND (s."user" IS NULL OR "user" = s."user") -- for its index
              AND ('user' <> ALL (form.keeps) OR "user" IS NOT DISTINCT FROM s."user")
              AND ('account' <> ALL (form.keeps) OR account IS NOT DISTINCT FROM s.account)
              AND ('partition' <> ALL (form.keeps) OR partition IS NOT DISTINCT FROM s.partition)
              AND ('class' <> ALL (form.keeps) OR class = s.class)
              AND ('state' <> ALL (form.keeps) OR state IS NOT DISTINCT FROM s.state))
        WHERE (shape, day, digest) = (s.shape, s.day, s.digest);
    END IF;
END $$;

-- Fails, with numeric_value_out_of_range, unless everything fits into the sums' first pieces.
CREATE FUNCTION add_to_first_pieces(changes sum_change[]) RETURNS void LANGUAGE plpgsql
SET search_path = jobtally SET work_mem = '128MB' SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    doubt record;
BEGIN
    FOR doubt IN
        WITH nets AS (
            SELECT * FROM net_usage(changes)
        ), stored AS (
            INSERT INTO usage_sum AS s SELECT (net).* FROM nets ORDER BY 1, 2, 3
            ON CONFLICT (shape, day, digest, piece) DO UPDATE SET
                days = s.days + excluded.days, runs = s.runs + excluded.runs, waits = s.waits + excluded.waits,
                wastes = s.wastes + excluded.wastes, cpu_ms = s.cpu_ms + excluded.cpu_ms,
                gpu_ms = s.gpu_ms + excluded.gpu_ms, core_us = s.core_us + excluded.core_us,
                charged_us = s.charged_us + excluded.charged_us,
                cpu_capped_us = s.cpu_capped_us + excluded.cpu_capped_us,
                cpu_available_us = s.cpu_available_us + excluded.cpu_available_us,
                gpu_busy_us = s.gpu_busy_us + excluded.gpu_busy_us,
                gpu_measured_us = s.gpu_measured_us + excluded.gpu_measured_us,
                memory_used_mib_ms = s.memory_used_mib_ms + excluded.memory_used_mib_ms,
                memory_held_mib_ms = s.memory_held_mib_ms + excluded.memory_held_mib_ms,
                covered_core_us = s.covered_core_us + excluded.covered_core_us,
                wasted_us = s.wasted_us + excluded.wasted_us,
                memory_core_us = s.memory_core_us + excluded.memory_core_us,
                failed_us = s.failed_us + excluded.failed_us, timeout_us = s.timeout_us + excluded.timeout_us,
                wait_ms = s.wait_ms + excluded.wait_ms,
                max_wait_ms = greatest(s.max_wait_ms, excluded.max_wait_ms)
        )
        SELECT * FROM nets WHERE (net).days < 0 OR lost_wait_ms > coalesce((net).max_wait_ms, -1)
        ORDER BY (net).shape DESC
    LOOP
        PERFORM mend_sum(doubt.net, doubt.lost_wait_ms);
    END LOOP;
END $$;

-- What does not fit is tried in halves, down to the one day for which the sums must begin new pieces.
CREATE FUNCTION add_to_sums(changes sum_change[]) RETURNS void LANGUAGE plpgsql SET search_path = jobtally AS $$
DECLARE
    one sum_change;
    half integer;
BEGIN
    PERFORM add_to_first_pieces(changes);
EXCEPTION WHEN numeric_value_out_of_range THEN
    one := changes[1];
    half := cardinality(one.days) / 2;
    IF cardinality(changes) > 1 THEN
        PERFORM add_to_sums(changes[:cardinality(changes) / 2]);
        PERFORM add_to_sums(changes[cardinality(changes) / 2 + 1:]);
    ELSIF half > 0 THEN
        PERFORM add_to_sums(ARRAY[ROW(one.id, one.sign, one.days[:half])::sum_change]);
        PERFORM add_to_sums(ARRAY[ROW(one.id, one.sign, one.days[half + 1:])::sum_change]);
    ELSE
        UPDATE usage_sum s
        SET piece = (SELECT max(piece) + 1 FROM usage_sum WHERE (shape, day, digest) = (s.shape, s.day, s.digest))
        FROM net_usage(changes) WHERE (shape, day, digest, piece) = ((net).shape, (net).day, (net).digest, 0);
        PERFORM add_to_first_pieces(changes);
    END IF;
END $$;

-- Empties sum_change into the sums. One transaction at a time does, which is why no two can deadlock over them.
CREATE OR REPLACE FUNCTION fold_sums(wait boolean) RETURNS void LANGUAGE plpgsql SET search_path = jobtally AS $$
DECLARE
    ids bigint[];
BEGIN
    IF wait THEN
        PERFORM pg_advisory_xact_lock(1785684596, 70);
    ELSIF NOT pg_try_advisory_xact_lock(1785684596, 70) THEN
        RETURN;
    END IF;
    FOR ids IN -- in rounds of removals and then additions, so that what a round adds is still there at its end
        SELECT array_agg(id)
        FROM (SELECT id, count(*) FILTER (WHERE turns) OVER so_far + (sum(size) OVER so_far >> 25) AS round
              FROM (SELECT id, sign < lag(sign) OVER (ORDER BY id) AS turns, pg_column_size(days) AS size
                    FROM sum_change) changes
              WINDOW so_far AS (ORDER BY id)) rounds
        GROUP BY round ORDER BY round
    LOOP
        PERFORM add_to_sums(ARRAY(SELECT c FROM sum_change c WHERE id = ANY (ids) ORDER BY id));
        DELETE FROM sum_change WHERE id = ANY (ids);
    END LOOP;
END $$;

-- Makes the sums afresh. The caller keeps writers of runs out.
CREATE FUNCTION fill_sums() RETURNS void LANGUAGE plpgsql SET search_path = jobtally AS $$
DECLARE
    since date;
    until date;
BEGIN
    DELETE FROM sum_change;
    DELETE FROM usage_sum;
    FOR since, until IN -- about 200,000 rows at a time
        SELECT min(day), max(day)
        FROM (SELECT day, sum(count(*)) OVER (ORDER BY day) AS so_far FROM run_day GROUP BY day) days
        GROUP BY div(so_far, 200000) ORDER BY 1
    LOOP
        PERFORM add_to_sums(ARRAY[ROW(0, 1, array_agg(d))::sum_change])
        FROM run_day d WHERE booked AND day BETWEEN since AND until;
    END LOOP;
END $$;

-- Makes the sums and ranks afresh, while writers of runs wait. For the schema's owner, should an audit find them wrong.
CREATE OR REPLACE FUNCTION rebuild_sums() RETURNS void LANGUAGE plpgsql SET search_path = jobtally AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1785684596, 100 + lane) FROM generate_series(0, 3) lane;
    PERFORM pg_advisory_xact_lock(1785684596, 70);
    UPDATE run j SET (first_started_at, job_ranks, irregular) = (SELECT * FROM whole_job(j))
    WHERE num_nonnulls(first_started_at, job_ranks, irregular) > 0
       OR (latest AND ordinal > 0 AND EXISTS (SELECT FROM whole_job(j)));
    PERFORM fill_sums();
END $$;

-- See 007_rollups.sql. The sums have a branch of the union to themselves, since PostgreSQL copies every row once for
-- each level that it passes.
CREATE OR REPLACE FUNCTION chosen_usage(as_user text, as_accounts text, of_user text, of_account text, of_cluster text,
                                        of_partition text, of_state text, of_finding text, from_day date, to_day date,
                                        keys text[])
RETURNS SETOF usage_sum LANGUAGE sql STABLE AS $$
    SELECT s.*
    FROM jobtally.usage_stretches(keys || array_remove(ARRAY[
             CASE WHEN of_user IS NOT NULL OR jobtally.sees_whole(as_user, as_accounts, of_account) IS NOT TRUE
                  THEN 'user' END,
             CASE WHEN of_account IS NOT NULL OR as_accounts IS NOT NULL THEN 'account' END,
             CASE WHEN of_partition IS NOT NULL THEN 'partition' END,
             CASE WHEN of_state IS NOT NULL THEN 'state' END], NULL), from_day, to_day) stretch,
         LATERAL (SELECT * FROM jobtally.usage_sum
                  WHERE shape = stretch.shape AND day >= since AND day < until
                    AND jobtally.sees(as_user, as_accounts, "user", account)
                    AND jobtally.passes("user", account, cluster, partition, state, NULL,
                                        of_user, of_account, of_cluster, of_partition, of_state, NULL)
                  OFFSET 0) s
    WHERE of_finding IS NULL
    UNION ALL
    SELECT * FROM (
        SELECT u.* FROM jobtally.sum_change c, unnest(c.days) d, jobtally.usage_of(d, sign) u
        UNION ALL
        SELECT u.* FROM jobtally.run_day d, jobtally.usage_of(d, 1) u WHERE d.provisional AND NOT d.booked) single
    WHERE of_finding IS NULL AND day >= coalesce(from_day, '-infinity') AND day < coalesce(to_day, 'infinity')
      AND jobtally.sees(as_user, as_accounts, "user", account)
      AND jobtally.passes("user", account, cluster, partition, state, NULL,
                          of_user, of_account, of_cluster, of_partition, of_state, NULL)
    UNION ALL
    SELECT u.*
    FROM jobtally.chosen_runs(as_user, as_accounts, of_user, of_account, of_cluster, of_partition, of_state, of_finding)
    JOIN jobtally.run_day d USING (cluster, raw_id, owner, ordinal), jobtally.usage_of(d, 1) u
    WHERE of_finding IS NOT NULL AND (d.booked OR d.provisional)
      AND d.day >= coalesce(from_day, '-infinity') AND d.day < coalesce(to_day, 'infinity')
$$;

SELECT fill_sums();
