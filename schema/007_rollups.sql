-- Sums and orders that are kept ready, so that a report need not read every run (docs/usage.md). All of it follows
-- from the tables run and run_day, and triggers keep it so: whoever writes runs need not know of it.

-- Filters ----------------------------------------------------------------------------------------------------------

-- The one rule of what a filter chooses, for runs and for sums of runs. NULL lets anything pass.
CREATE FUNCTION passes("user" text, account text, cluster text, partition text, state text, findings jsonb,
                       of_user text, of_account text, of_cluster text, of_partition text, of_state text,
                       of_finding text)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT (of_user IS NULL OR "user" = of_user) AND (of_account IS NULL OR account = of_account)
       AND (of_cluster IS NULL OR cluster = of_cluster) AND (of_partition IS NULL OR partition = of_partition)
       AND (of_state IS NULL OR state = of_state)
       AND (of_finding IS NULL OR findings @> jsonb_build_array(jsonb_build_object('id', of_finding)))
$$;

CREATE FUNCTION chosen_runs(as_user text, as_accounts text, of_user text, of_account text, of_cluster text,
                            of_partition text, of_state text, of_finding text)
RETURNS SETOF run LANGUAGE sql STABLE AS $$
    SELECT * FROM jobtally.visible_runs(as_user, as_accounts)
    WHERE jobtally.passes("user", account, cluster, partition, state, findings,
                          of_user, of_account, of_cluster, of_partition, of_state, of_finding)
$$;

-- Whether a run ran at any time in a period, either end of which may be open.
CREATE FUNCTION ran_in(started_at timestamptz, ended_at timestamptz, since timestamptz, until timestamptz)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT (since IS NULL OR ended_at IS NULL OR ended_at > since OR started_at >= since)
       AND (until IS NULL OR started_at < until)
$$;

-- No run that was still going at a moment started before this. It bounds a scan of run_by_start, and is never shown.
CREATE FUNCTION earliest_start(moment timestamptz) RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT least(moment - interval '48 hours', (SELECT min(started_at) FROM jobtally.run WHERE ended_at IS NULL),
                 (SELECT min(started_at) FROM jobtally.run
                  WHERE ended_at - started_at > interval '48 hours' AND ended_at >= moment))
$$;

DROP INDEX run_started_at_idx1; -- of the latest runs only
CREATE INDEX run_by_start ON run (started_at, greatest(started_at, coalesce(ended_at, 'infinity')));
CREATE INDEX ON run (started_at, ended_at) WHERE ended_at - started_at > interval '48 hours';

-- Sums of usage ----------------------------------------------------------------------------------------------------

-- What usage is told apart by, copied from the run, so that summing needs no join.
ALTER TABLE run_day ADD "user" text COLLATE "C", ADD account text COLLATE "C", ADD partition text COLLATE "C",
    ADD state text COLLATE "C", ADD booked boolean NOT NULL DEFAULT false,
    ADD provisional boolean NOT NULL DEFAULT false,
    ADD wait_ms bigint; -- from submit to start; only where runs is 1
UPDATE run_day d
SET ("user", account, partition, state, booked, provisional) =
        (r."user", r.account, r.partition, r.state, r.booked, r.provisional),
    wait_ms = CASE WHEN runs = 1 AND started_at >= submitted_at
                   THEN extract(epoch FROM started_at - submitted_at) * 1000 END
FROM run r WHERE (r.raw_id, r.cluster, r.owner, r.ordinal) = (d.raw_id, d.cluster, d.owner, d.ordinal);
ALTER TABLE run_day ALTER booked DROP DEFAULT; -- so an older program, which does not set it, cannot write
CREATE INDEX ON run_day (day) WHERE provisional AND NOT booked; -- they are few and change often, so are never summed
CREATE INDEX ON ledger (account, day) WHERE kind <> 'usage';    -- a balance needs refunds besides the sums

-- A shape is a span of days and the columns that stay apart. A question takes what it can from each in turn.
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

-- Sums of the booked rows of run_day. A name that the shape does not keep is NULL.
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
    days               bigint NOT NULL, -- how many rows of run_day; the sum goes with the last
    runs               bigint NOT NULL,
    waits              bigint NOT NULL, -- how many of them know wait_ms
    wastes             bigint NOT NULL, -- and wasted_us
    cpu_ms             numeric NOT NULL,
    gpu_ms             numeric NOT NULL,
    core_us            numeric NOT NULL,
    charged_us         numeric NOT NULL,
    cpu_capped_us      numeric NOT NULL,
    cpu_available_us   numeric NOT NULL,
    gpu_busy_us        numeric NOT NULL,
    gpu_measured_us    numeric NOT NULL,
    memory_used_mib_ms numeric NOT NULL,
    memory_held_mib_ms numeric NOT NULL,
    covered_core_us    numeric NOT NULL,
    wasted_us          numeric NOT NULL,
    memory_core_us     numeric NOT NULL, -- core_us where memory was measured
    failed_us          numeric NOT NULL,
    timeout_us         numeric NOT NULL,
    wait_ms            numeric NOT NULL,
    max_wait_ms        bigint,
    PRIMARY KEY (shape, day, digest)
) PARTITION BY LIST (shape);
-- Apart, so that the few rows of a long span do not lie scattered among the many of single days.
CREATE TABLE usage_sum_coarse PARTITION OF usage_sum FOR VALUES IN (1, 2, 3, 4, 5) WITH (fillfactor = 85);
CREATE TABLE usage_sum_fine PARTITION OF usage_sum FOR VALUES IN (6, 7, 8);

-- What one statement added to run_day or removed from it, and the sums do not have yet. Readers add it in. Writers
-- only append, so none waits for another; and a row holds thousands of days, so an import leaves few dead rows.
CREATE TABLE sum_change (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sign integer NOT NULL,
    days run_day[] NOT NULL
);
ALTER TABLE sum_change ALTER days SET STORAGE EXTERNAL; -- too short-lived to compress

-- What a row of run_day adds to a sum; or takes from it, with a sign of -1.
CREATE FUNCTION usage_of(d run_day, sign bigint) RETURNS SETOF usage_sum LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT NULL::integer, d.day, NULL::bytea, d.booked, d."user", d.account, d.cluster, d.partition, d.class, d.state,
           sign, sign * d.runs, sign * (d.wait_ms IS NOT NULL)::integer, sign * (d.wasted_us IS NOT NULL)::integer,
           sign * d.cpu_ms, sign * d.gpu_ms, sign * d.core_us, sign * d.charged_us, sign * d.cpu_capped_us,
           sign * d.cpu_available_us, sign * d.gpu_busy_us, sign * d.gpu_measured_us, sign * d.memory_used_mib_ms,
           sign * d.memory_held_mib_ms, sign * d.covered_core_us, sign * coalesce(d.wasted_us, 0),
           CASE WHEN d.memory_held_mib_ms > 0 THEN sign * d.core_us ELSE 0 END,
           CASE WHEN d.state IN ('failed', 'out_of_memory', 'node_fail', 'boot_fail') THEN sign * d.charged_us
                ELSE 0 END,
           CASE WHEN d.state = 'timeout' THEN sign * d.charged_us ELSE 0 END,
           sign * coalesce(d.wait_ms, 0), d.wait_ms
$$;

-- The names that a shape keeps: user, account, cluster, partition, class and state.
CREATE FUNCTION kept_names(keeps text[], "user" text, account text, cluster text, partition text, class text,
                           state text) RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT ARRAY[CASE WHEN 'user' = ANY (keeps) THEN "user" END, CASE WHEN 'account' = ANY (keeps) THEN account END,
                 cluster, CASE WHEN 'partition' = ANY (keeps) THEN partition END,
                 CASE WHEN 'class' = ANY (keeps) THEN class END, CASE WHEN 'state' = ANY (keeps) THEN state END]
$$;

-- In every shape, what the changes with these ids come to; or, afresh, all of run_day less every waiting change.
-- The longest wait is that of what is added, and lost_wait_ms that of what is taken away.
CREATE FUNCTION net_usage(ids bigint[], afresh boolean) RETURNS TABLE (net usage_sum, lost_wait_ms bigint)
LANGUAGE sql STABLE AS $$
    WITH finest AS (
        SELECT day, "user", account, cluster, partition, class, state,
               sum(days) AS days, sum(runs) AS runs, sum(waits) AS waits, sum(wastes) AS wastes, sum(cpu_ms) AS cpu_ms,
               sum(gpu_ms) AS gpu_ms, sum(core_us) AS core_us, sum(charged_us) AS charged_us,
               sum(cpu_capped_us) AS cpu_capped_us, sum(cpu_available_us) AS cpu_available_us,
               sum(gpu_busy_us) AS gpu_busy_us, sum(gpu_measured_us) AS gpu_measured_us,
               sum(memory_used_mib_ms) AS memory_used_mib_ms, sum(memory_held_mib_ms) AS memory_held_mib_ms,
               sum(covered_core_us) AS covered_core_us, sum(wasted_us) AS wasted_us,
               sum(memory_core_us) AS memory_core_us, sum(failed_us) AS failed_us, sum(timeout_us) AS timeout_us,
               sum(wait_ms) AS wait_ms, max(max_wait_ms) FILTER (WHERE days > 0) AS gained,
               max(max_wait_ms) FILTER (WHERE days < 0) AS lost
        FROM (SELECT u.* FROM jobtally.sum_change c, unnest(c.days) d,
                              jobtally.usage_of(d, CASE WHEN afresh THEN -sign ELSE sign END) u
              WHERE afresh OR id = ANY (ids)
              UNION ALL
              SELECT u.* FROM jobtally.run_day d, jobtally.usage_of(d, 1) u WHERE afresh AND d.booked) single
        GROUP BY 1, 2, 3, 4, 5, 6, 7
    )
    SELECT ROW(shape, first_day, substr(sha256(textsend(names::text)), 1, 16), true,
               names[1], names[2], names[3], names[4], names[5], names[6],
               sum(days), sum(runs), sum(waits), sum(wastes), sum(cpu_ms), sum(gpu_ms), sum(core_us), sum(charged_us),
               sum(cpu_capped_us), sum(cpu_available_us), sum(gpu_busy_us), sum(gpu_measured_us),
               sum(memory_used_mib_ms), sum(memory_held_mib_ms), sum(covered_core_us), sum(wasted_us),
               sum(memory_core_us), sum(failed_us), sum(timeout_us), sum(wait_ms), max(gained))::jobtally.usage_sum,
           max(lost)
    FROM (SELECT *, jobtally.span_start(span, day) AS first_day,
                 jobtally.kept_names(keeps, "user", account, cluster, partition, class, state) AS names
          FROM finest, jobtally.usage_shape) shaped
    GROUP BY shape, first_day, names
$$;

-- Keeping the sums -------------------------------------------------------------------------------------------------

-- Drops a sum that has nothing left in it. A maximum cannot be taken back by arithmetic, so if the longest wait was
-- lost, this looks for it again: in the finest shape, or for that one in run_day.
CREATE FUNCTION mend_sum(s usage_sum, lost_wait_ms bigint) RETURNS void
LANGUAGE plpgsql SET search_path = jobtally SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    form usage_shape;
BEGIN
    SELECT * INTO s FROM usage_sum WHERE (shape, day, digest) = (s.shape, s.day, s.digest);
    SELECT * INTO form FROM usage_shape WHERE shape = s.shape;
    IF s.days = 0 THEN
        DELETE FROM usage_sum WHERE (shape, day, digest) = (s.shape, s.day, s.digest);
    ELSIF s.max_wait_ms <= lost_wait_ms THEN
        UPDATE usage_sum SET max_wait_ms = (
            SELECT max(max_wait_ms)
            FROM (SELECT u.* FROM run_day d, usage_of(d, 1) u WHERE s.shape = 8 AND d.booked
                  UNION ALL SELECT * FROM usage_sum WHERE s.shape < 8 AND shape = 8) part
            WHERE day >= s.day AND day < span_after(form.span, s.day)
              AND (s."user" IS NULL OR "user" = s."user") -- for its index
              AND kept_names(form.keeps, "user", account, cluster, partition, class, state) =
                  ARRAY[s."user", s.account, s.cluster, s.partition, s.class, s.state])
        WHERE (shape, day, digest) = (s.shape, s.day, s.digest);
    END IF;
END $$;

-- Empties sum_change into the sums. One transaction at a time does, which is why no two can deadlock over them.
CREATE FUNCTION fold_sums(wait boolean) RETURNS void LANGUAGE plpgsql
SET search_path = jobtally SET work_mem = '128MB' SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ids bigint[];
    doubt record;
BEGIN
    IF wait THEN
        PERFORM pg_advisory_xact_lock(1785684596, 70);
    ELSIF NOT pg_try_advisory_xact_lock(1785684596, 70) THEN
        RETURN;
    END IF;
    FOR ids IN -- in rounds of removals and then additions, so that what a round adds is still there at its end
        SELECT array_agg(id)
        FROM (SELECT id, count(*) FILTER (WHERE turns) OVER (ORDER BY id) AS round
              FROM (SELECT id, sign < lag(sign) OVER (ORDER BY id) AS turns FROM sum_change) changes) rounds
        GROUP BY round ORDER BY round
    LOOP
        FOR doubt IN
            WITH changes AS (
                SELECT * FROM net_usage(ids, false)
            ), stored AS (
                INSERT INTO usage_sum AS s SELECT (net).* FROM changes ORDER BY 1, 2
                ON CONFLICT (shape, day, digest) DO UPDATE SET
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
            SELECT * FROM changes WHERE (net).days < 0 OR lost_wait_ms > coalesce((net).max_wait_ms, -1)
            ORDER BY (net).shape DESC
        LOOP
            PERFORM mend_sum(doubt.net, doubt.lost_wait_ms);
        END LOOP;
        DELETE FROM sum_change WHERE id = ANY (ids);
    END LOOP;
END $$;

CREATE FUNCTION note_days() RETURNS trigger LANGUAGE plpgsql SET search_path = jobtally AS $$
BEGIN
    INSERT INTO sum_change (sign, days)
    SELECT TG_ARGV[0]::integer, array_agg(d::run_day) FROM changed d WHERE booked HAVING count(*) > 0;
    RETURN NULL;
END $$;

-- A removal is folded before it is committed, as readers could not take it out of a maximum. Additions wait until
-- there are many, for then most of them fall into the same sums; or until their writer calls fold_sums.
CREATE FUNCTION fold_at_commit() RETURNS trigger LANGUAGE plpgsql SET search_path = jobtally AS $$
BEGIN
    PERFORM fold_sums(bool_or(sign < 0)) FROM sum_change
    HAVING bool_or(sign < 0) OR sum(pg_column_size(days)) >= 12 << 20 OR count(*) >= 200;
    RETURN NULL;
END $$;

-- Reading the sums -------------------------------------------------------------------------------------------------

-- The stretches of shapes that make up a period, and keep apart what `needs` names: columns, 'month' or 'day'.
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
-- `keys` names: other names may be NULL, and the day any in its span. Only a finding makes it read the runs.
CREATE FUNCTION chosen_usage(as_user text, as_accounts text, of_user text, of_account text, of_cluster text,
                             of_partition text, of_state text, of_finding text, from_day date, to_day date, keys text[])
RETURNS SETOF usage_sum LANGUAGE sql STABLE AS $$
    SELECT * FROM (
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
        UNION ALL
        SELECT * FROM (
            SELECT u.* FROM jobtally.sum_change c, unnest(c.days) d, jobtally.usage_of(d, sign) u
            UNION ALL
            SELECT u.* FROM jobtally.run_day d, jobtally.usage_of(d, 1) u WHERE d.provisional AND NOT d.booked) single
        WHERE day >= coalesce(from_day, '-infinity') AND day < coalesce(to_day, 'infinity')
          AND jobtally.sees(as_user, as_accounts, "user", account)
          AND jobtally.passes("user", account, cluster, partition, state, NULL,
                              of_user, of_account, of_cluster, of_partition, of_state, NULL)) kept
    WHERE of_finding IS NULL
    UNION ALL
    SELECT u.*
    FROM jobtally.chosen_runs(as_user, as_accounts, of_user, of_account, of_cluster, of_partition, of_state, of_finding)
    JOIN jobtally.run_day d USING (cluster, raw_id, owner, ordinal), jobtally.usage_of(d, 1) u
    WHERE of_finding IS NOT NULL AND (d.booked OR d.provisional)
      AND d.day >= coalesce(from_day, '-infinity') AND d.day < coalesce(to_day, 'infinity')
$$;

-- Lists of jobs ----------------------------------------------------------------------------------------------------

-- A list has a row for each job's latest run. Only that of a job of several runs has these.
ALTER TABLE run ADD first_started_at timestamptz,
    ADD job_ranks bigint[],
    ADD irregular boolean; -- it cannot speak for the others: one has another user or account, or a later end
CREATE INDEX ON run (first_started_at, started_at) WHERE first_started_at IS NOT NULL;
CREATE INDEX ON run (started_at) WHERE irregular;

-- A rank only orders; what is shown comes from figures.c.
CREATE FUNCTION ratio_rank(part float8, whole float8) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN whole > 0 AND part IS NOT NULL THEN (least(part / whole, 1000) * 1e15::float8)::bigint END
$$;

-- The ranks of a job, over the runs that a viewer sees: by elapsed time, charge, CPU, memory and GPU.
CREATE FUNCTION ranks_of_job(as_user text, as_accounts text, of_cluster text, of_raw_id text, of_owner text,
                             since timestamptz) RETURNS TABLE (ranks bigint[]) LANGUAGE sql STABLE AS $$
    SELECT ARRAY[least(sum(elapsed_ms), 9e18), CASE WHEN count(charged_us) > 0 THEN least(sum(charged_us), 9e18) END,
                 jobtally.ratio_rank(sum(cpu_capped_us), sum(cpu_available_us)),
                 jobtally.ratio_rank(sum(least(memory_peak_bytes, memory_bytes) * weight) FILTER (WHERE has_memory),
                                     sum(memory_bytes * weight) FILTER (WHERE has_memory)),
                 jobtally.ratio_rank(sum(gpu_load_ppm * weight) / 1e6, sum(gpus_measured * weight))]::bigint[]
    FROM (SELECT *, greatest(elapsed_ms, 1)::numeric AS weight,
                 memory_peak_bytes IS NOT NULL AND memory_bytes > 0 AND NOT memory_partial AS has_memory
          FROM jobtally.visible_runs(as_user, as_accounts)) r
    WHERE (raw_id, cluster, owner, job_since) = (of_raw_id, of_cluster, of_owner, since)
$$;

-- What those three columns should hold; no row for NULL.
CREATE FUNCTION whole_job(j run) RETURNS TABLE (first_started_at timestamptz, job_ranks bigint[], irregular boolean)
LANGUAGE sql STABLE AS $$
    SELECT min(started_at),
           (SELECT ranks FROM jobtally.ranks_of_job(NULL, NULL, j.cluster, j.raw_id, j.owner, j.job_since)),
           bool_or((r."user", r.account) IS DISTINCT FROM (j."user", j.account) OR
                   coalesce(r.ended_at, 'infinity') > coalesce(j.ended_at, 'infinity'))
    FROM jobtally.run r
    WHERE (raw_id, cluster, owner, job_since) = (j.raw_id, j.cluster, j.owner, j.job_since) AND j.latest
    HAVING count(*) > 1
$$;

CREATE FUNCTION rank_jobs() RETURNS trigger LANGUAGE plpgsql SET search_path = jobtally AS $$
DECLARE
    k record;
BEGIN
    FOR k IN SELECT DISTINCT raw_id, cluster, owner, job_since FROM changed WHERE NOT latest LOOP
        UPDATE run j SET (first_started_at, job_ranks, irregular) = (SELECT * FROM whole_job(j))
        WHERE (raw_id, cluster, owner, job_since) = (k.raw_id, k.cluster, k.owner, k.job_since) AND latest;
    END LOOP;
    RETURN NULL;
END $$;

-- The rank of a job by the place of its figure in job_ranks, or -1 if that is unknown.
CREATE FUNCTION rank_of(r run, place integer) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT coalesce(CASE WHEN place > 0 THEN r.job_ranks[place] END, CASE place
        WHEN 1 THEN r.elapsed_ms
        WHEN 2 THEN r.charged_us
        WHEN 3 THEN jobtally.ratio_rank(r.cpu_capped_us, r.cpu_available_us)
        WHEN 4 THEN CASE WHEN r.memory_peak_bytes IS NOT NULL AND NOT r.memory_partial
                         THEN jobtally.ratio_rank(least(r.memory_peak_bytes, r.memory_bytes), r.memory_bytes) END
        WHEN 5 THEN jobtally.ratio_rank(r.gpu_load_ppm / 1e6::float8, r.gpus_measured)
        ELSE 0 END, -1)
$$;

-- Upkeep -----------------------------------------------------------------------------------------------------------

-- Indexes that a small table of runs does not need. Built afterwards, they cost a fraction of what they would add to
-- the first import of a site's history. Writers of runs wait meanwhile; readers do not.
CREATE FUNCTION index_when_large(least_bytes bigint DEFAULT 8 << 20) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = jobtally, pg_temp SET maintenance_work_mem = '256MB' AS $$
BEGIN
    IF to_regclass('run_by_state') IS NOT NULL OR pg_relation_size('run') < least_bytes THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(1785684596, 100 + lane) FROM generate_series(0, 3) lane; -- as jt_settle_pause does
    CREATE INDEX IF NOT EXISTS run_by_elapsed ON run (rank_of(run, 1), started_at);
    CREATE INDEX IF NOT EXISTS run_by_charge ON run (rank_of(run, 2), started_at);
    CREATE INDEX IF NOT EXISTS run_by_cpu ON run (rank_of(run, 3), started_at);
    CREATE INDEX IF NOT EXISTS run_by_memory ON run (rank_of(run, 4), started_at);
    CREATE INDEX IF NOT EXISTS run_by_gpu ON run (rank_of(run, 5), started_at);
    CREATE INDEX IF NOT EXISTS run_by_state ON run (state COLLATE "C", started_at); -- as passes() compares it
    CREATE INDEX IF NOT EXISTS usage_sum_by_user ON usage_sum ("user", shape, day) WHERE "user" IS NOT NULL;
    CREATE INDEX IF NOT EXISTS usage_sum_by_account ON usage_sum (account, shape, day) WHERE account IS NOT NULL;
END $$;
REVOKE EXECUTE ON FUNCTION index_when_large FROM PUBLIC;

-- Makes the sums and ranks afresh, while writers of runs wait. For the schema's owner, should an audit find them wrong.
CREATE FUNCTION rebuild_sums() RETURNS void LANGUAGE plpgsql SET search_path = jobtally SET work_mem = '128MB' AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1785684596, 100 + lane) FROM generate_series(0, 3) lane;
    PERFORM pg_advisory_xact_lock(1785684596, 70);
    UPDATE run j SET (first_started_at, job_ranks, irregular) = (SELECT * FROM whole_job(j))
    WHERE num_nonnulls(first_started_at, job_ranks, irregular) > 0
       OR (latest AND ordinal > 0 AND EXISTS (SELECT FROM whole_job(j)));
    DELETE FROM sum_change;
    DELETE FROM usage_sum;
    INSERT INTO usage_sum SELECT (net).* FROM (SELECT * FROM net_usage(NULL, true) OFFSET 0) sums ORDER BY 1, 2;
END $$;

SELECT rebuild_sums();

-- A table's triggers fire in the order of their names, so an update removes before it adds.
CREATE TRIGGER inserted AFTER INSERT ON run_day REFERENCING NEW TABLE changed EXECUTE FUNCTION note_days('1');
CREATE TRIGGER deleted AFTER DELETE ON run_day REFERENCING OLD TABLE changed EXECUTE FUNCTION note_days('-1');
CREATE TRIGGER updated_from AFTER UPDATE ON run_day REFERENCING OLD TABLE changed EXECUTE FUNCTION note_days('-1');
CREATE TRIGGER updated_to AFTER UPDATE ON run_day REFERENCING NEW TABLE changed EXECUTE FUNCTION note_days('1');
CREATE CONSTRAINT TRIGGER fold AFTER INSERT ON sum_change INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION fold_at_commit();
CREATE TRIGGER ranked AFTER INSERT ON run REFERENCING NEW TABLE changed EXECUTE FUNCTION rank_jobs();
