-- Rollups of run_day, so that a report of usage need not read every run.
--
-- Triggers on run_day append each change to sum_change, and fold_sums later moves the changes into usage_sum. Readers
-- add up both tables, so their totals are always current.

-- Tables -----------------------------------------------------------------------------------------------------------

-- A shape is one kind of rollup: a span of days, and the columns that it groups by.
CREATE VIEW usage_shape (shape, span, keeps) AS VALUES
    (1, 'day', '{cluster,partition,class,state}'::text[]),
    (2, 'year', '{user,account,cluster}'),
    (3, 'quarter', '{user,account,cluster}'),
    (4, 'month', '{user,account,cluster}'),
    (5, 'week', '{user,account,cluster}'),
    (6, 'day', '{account,cluster,partition,class}'),
    (7, 'month', '{user,account,cluster,partition,class,state}'),
    (8, 'day', '{user,account,cluster,partition,class,state}');

-- These weeks start on the 1st, 9th, 17th and 25th, so that they add up to months.
CREATE FUNCTION span_start(span text, day date) RETURNS date LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE span WHEN 'day' THEN day WHEN 'week' THEN day - (date_part('day', day::timestamp)::integer - 1) % 8
                     WHEN 'month' THEN day - (date_part('day', day::timestamp)::integer - 1)
                     ELSE date_trunc(span, day::timestamp)::date END
$$;

CREATE FUNCTION span_after(span text, day date) RETURNS date LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT jobtally.span_start(span, jobtally.span_start(span, day) +
        CASE span WHEN 'day' THEN 1 WHEN 'week' THEN 8 WHEN 'month' THEN 31 WHEN 'quarter' THEN 92 ELSE 366 END)
$$;

-- Sums of the booked rows of run_day. A name that the shape does not group by is NULL. The amounts are bigint, which
-- adds up three times as fast as numeric. A sum that outgrows a bigint has several rows, which are numbered by
-- `piece`; only piece 0 is added to.
CREATE TABLE usage_sum (
    shape              integer NOT NULL,
    day                date NOT NULL,  -- the span's first
    digest             bytea NOT NULL, -- of the six names, since a key cannot hold NULL
    booked             boolean NOT NULL CHECK (booked), -- usage_of gives provisional usage in this form too
    "user"             text COLLATE "C",
    account            text COLLATE "C",
    cluster            text COLLATE "C",
    partition          text COLLATE "C",
    class              text COLLATE "C",
    state              text COLLATE "C",
    days               bigint NOT NULL, -- how many rows of run_day; the sum is deleted at 0
    runs               bigint NOT NULL,
    waits              bigint NOT NULL, -- how many of them know wait_ms
    wastes             bigint NOT NULL, -- and wasted_us
    cpu_ms             bigint NOT NULL,
    gpu_ms             bigint NOT NULL,
    core_us            bigint NOT NULL,
    charged_us         bigint NOT NULL,
    cpu_capped_us      bigint NOT NULL,
    cpu_available_us   bigint NOT NULL,
    gpu_busy_us        bigint NOT NULL,
    gpu_measured_us    bigint NOT NULL,
    memory_used_mib_ms bigint NOT NULL,
    memory_held_mib_ms bigint NOT NULL,
    covered_core_us    bigint NOT NULL,
    wasted_us          bigint NOT NULL,
    memory_core_us     bigint NOT NULL, -- core_us where memory was measured
    failed_us          bigint NOT NULL,
    timeout_us         bigint NOT NULL,
    wait_ms            bigint NOT NULL,
    max_wait_ms        bigint,
    piece              integer NOT NULL DEFAULT 0,
    PRIMARY KEY (shape, day, digest, piece)
) PARTITION BY LIST (shape);
-- These are separate so that the few rows of long spans are not scattered among the many rows of single days.
CREATE TABLE usage_sum_coarse PARTITION OF usage_sum FOR VALUES IN (1, 2, 3, 4, 5) WITH (fillfactor = 85);
CREATE TABLE usage_sum_fine PARTITION OF usage_sum FOR VALUES IN (6, 7, 8);

-- The rows that one SQL statement added to run_day or removed from it, and that usage_sum does not have yet. Writers
-- only append, so none waits for another. One row holds thousands of days, so an import leaves few dead rows.
CREATE TABLE sum_change (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sign integer NOT NULL,
    days run_day[] NOT NULL
);
ALTER TABLE sum_change ALTER days SET STORAGE EXTERNAL; -- The rows are too short-lived to be worth compressing.

-- From changes to sums ---------------------------------------------------------------------------------------------

-- Unlike sum, this gives a bigint, and fails on overflow.
CREATE AGGREGATE tally(bigint) (SFUNC = int8pl, STYPE = bigint, COMBINEFUNC = int8pl, PARALLEL = SAFE);

-- What a row of run_day adds to a sum or, with a sign of -1, takes from it.
CREATE FUNCTION usage_of(d run_day, sign bigint) RETURNS SETOF usage_sum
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

-- The keys of the sums, one in each shape, to which a day's usage under these names belongs.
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

-- The net effect of these changes on every sum. max_wait_ms is the longest wait that is added, and lost_wait_ms the
-- longest that is removed. The caller must have jobtally on its search path.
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

-- Deletes a sum that has become empty. A maximum cannot be subtracted, so if the longest wait was removed, this looks
-- up the new one: in the finest shape or, for that shape, in run_day.
CREATE FUNCTION mend_sum(s usage_sum, lost_wait_ms bigint) RETURNS void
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

-- Fails with numeric_value_out_of_range unless everything fits into piece 0 of its sums.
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

-- Adds changes to the sums. After an overflow it tries each half, down to the one day that needs a new piece.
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

-- Moves everything from sum_change into the sums. Only one transaction does so at a time, so none can deadlock.
CREATE FUNCTION fold_sums(wait boolean) RETURNS void LANGUAGE plpgsql SET search_path = jobtally AS $$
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

-- Triggers ---------------------------------------------------------------------------------------------------------

CREATE FUNCTION note_days() RETURNS trigger LANGUAGE plpgsql SET search_path = jobtally AS $$
BEGIN
    INSERT INTO sum_change (sign, days)
    SELECT TG_ARGV[0]::integer, array_agg(d::run_day) FROM changed d WHERE booked HAVING count(*) > 0;
    RETURN NULL;
END $$;

-- A table's triggers fire in the order of their names, so an update removes before it adds.
CREATE TRIGGER inserted AFTER INSERT ON run_day REFERENCING NEW TABLE changed EXECUTE FUNCTION note_days('1');
CREATE TRIGGER deleted AFTER DELETE ON run_day REFERENCING OLD TABLE changed EXECUTE FUNCTION note_days('-1');
CREATE TRIGGER updated_from AFTER UPDATE ON run_day REFERENCING OLD TABLE changed EXECUTE FUNCTION note_days('-1');
CREATE TRIGGER updated_to AFTER UPDATE ON run_day REFERENCING NEW TABLE changed EXECUTE FUNCTION note_days('1');

-- A removal is folded before it is committed, because readers could not subtract it from a maximum. Additions wait
-- until there are many, since most of them then fall into the same sums, or until their writer calls fold_sums.
CREATE FUNCTION fold_at_commit() RETURNS trigger LANGUAGE plpgsql SET search_path = jobtally AS $$
BEGIN
    PERFORM fold_sums(bool_or(sign < 0)) FROM sum_change
    HAVING bool_or(sign < 0) OR sum(pg_column_size(days)) >= 12 << 20 OR count(*) >= 200;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER fold AFTER INSERT ON sum_change INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION fold_at_commit();

-- Reading ----------------------------------------------------------------------------------------------------------

-- Covers a period with date ranges of the coarsest shapes that group by what `needs` names: columns, 'month' or 'day'.
CREATE FUNCTION usage_stretches(needs text[], from_day date, to_day date)
RETURNS TABLE (shape integer, since date, until date) LANGUAGE plpgsql STABLE ROWS 4 AS $$
DECLARE
    span text;
    gaps daterange[] := ARRAY[daterange(coalesce(from_day, '0001-01-01'), coalesce(to_day, '10001-01-01'))];
    gap daterange;
    rest daterange[];
BEGIN
    FOR shape, span IN
        SELECT s.shape, s.span FROM jobtally.usage_shape s
        WHERE needs <@ (keeps || CASE WHEN s.span = 'day' THEN '{month,day}'::text[]
                                      WHEN s.span IN ('week', 'month') THEN '{month}' END)
        ORDER BY 1
    LOOP
        rest := '{}';
        FOREACH gap IN ARRAY gaps LOOP
            since := jobtally.span_after(span, lower(gap) - 1);
            until := jobtally.span_start(span, upper(gap));
            IF since < until THEN
                RETURN NEXT;
                rest := rest || daterange(lower(gap), since) || daterange(until, upper(gap));
            ELSE
                rest := rest || gap;
            END IF;
        END LOOP;
        gaps := array_remove(rest, 'empty');
    END LOOP;
END $$;

-- Rows that add up to the booked and the provisional usage that a viewer's filter chooses. Group them only by what
-- `keys` names: other names may be NULL, and the day may be any in its span. Only a filter on findings reads runs.
-- The sums have their own branch of the union, because PostgreSQL copies a row once for each level that it passes.
CREATE FUNCTION chosen_usage(as_user text, as_accounts text, of_user text, of_account text, of_cluster text,
                             of_partition text, of_state text, of_finding text, from_day date, to_day date, keys text[])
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

-- Rebuilding -------------------------------------------------------------------------------------------------------

-- Computes all sums again. The caller keeps writers of runs out.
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

-- Computes all sums and ranks again, while writers of runs wait. The schema's owner calls it if an audit says so.
CREATE FUNCTION rebuild_sums() RETURNS void LANGUAGE plpgsql SET search_path = jobtally AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1785684596, 100 + lane) FROM generate_series(0, 3) lane;
    PERFORM pg_advisory_xact_lock(1785684596, 70);
    UPDATE run j SET (first_started_at, job_ranks, irregular) = (SELECT * FROM whole_job(j))
    WHERE num_nonnulls(first_started_at, job_ranks, irregular) > 0
       OR (latest AND ordinal > 0 AND EXISTS (SELECT FROM whole_job(j)));
    PERFORM fill_sums();
END $$;
