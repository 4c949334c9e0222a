-- Filtering runs, and sorting jobs.
--
-- A list has one row for each job: its latest run. A rank is a figure as an integer, by which an index can sort. In a
-- job of several runs, a trigger stores the ranks of the whole job in the latest run.

-- Whether a run, or a rollup of runs, passes a filter. A filter's value that is NULL lets everything pass.
CREATE FUNCTION passes("user" text, account text, cluster text, partition text, state text, finding_ids text,
                       of_user text, of_account text, of_cluster text, of_partition text, of_state text,
                       of_finding text)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT (of_user IS NULL OR "user" = of_user) AND (of_account IS NULL OR account = of_account)
       AND (of_cluster IS NULL OR cluster = of_cluster) AND (of_partition IS NULL OR partition = of_partition)
       AND (of_state IS NULL OR state = of_state)
       AND (of_finding IS NULL OR jobtally.has_finding(finding_ids, of_finding))
$$;

CREATE FUNCTION chosen_runs(as_user text, as_accounts text, of_user text, of_account text, of_cluster text,
                            of_partition text, of_state text, of_finding text)
RETURNS SETOF run LANGUAGE sql STABLE AS $$
    SELECT * FROM jobtally.visible_runs(as_user, as_accounts)
    WHERE jobtally.passes("user", account, cluster, partition, state, finding_ids,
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

-- A ratio as a rank. It is only sorted by, and never shown.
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

-- The values of first_started_at, job_ranks and irregular for a run. It gives no row where they are NULL.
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
CREATE TRIGGER ranked AFTER INSERT ON run REFERENCING NEW TABLE changed EXECUTE FUNCTION rank_jobs();

-- A job's rank by the figure that has this place in job_ranks, or -1 if the figure is unknown.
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

-- Builds the indexes that a small table of runs does not need. Building them after the first import of a site's
-- history is much quicker than keeping them during it. Writers of runs wait meanwhile; readers do not.
CREATE FUNCTION index_when_large(least_bytes bigint DEFAULT 8 << 20) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = jobtally, pg_temp SET maintenance_work_mem = '256MB' AS $$
BEGIN
    IF to_regclass('run_by_state') IS NOT NULL OR pg_relation_size('run') < least_bytes THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(1785684596, 100 + lane) FROM generate_series(0, 3) lane; -- the writers' locks
    CREATE INDEX IF NOT EXISTS run_by_elapsed ON run (rank_of(run, 1), started_at);
    CREATE INDEX IF NOT EXISTS run_by_charge ON run (rank_of(run, 2), started_at);
    CREATE INDEX IF NOT EXISTS run_by_cpu ON run (rank_of(run, 3), started_at);
    CREATE INDEX IF NOT EXISTS run_by_memory ON run (rank_of(run, 4), started_at);
    CREATE INDEX IF NOT EXISTS run_by_gpu ON run (rank_of(run, 5), started_at);
    CREATE INDEX IF NOT EXISTS run_by_state ON run (state COLLATE "C", started_at); -- as passes() compares it
END $$;
