-- A run's amounts, split by the site's days and by the parts of its charge. They add up to the run's amounts exactly.
CREATE TABLE run_day (
    cluster            text COLLATE "C" NOT NULL,
    raw_id             text COLLATE "C" NOT NULL,
    owner              text COLLATE "C" NOT NULL,
    ordinal            integer NOT NULL,
    part               integer NOT NULL,
    day                date NOT NULL,
    class              text COLLATE "C" NOT NULL,
    runs               integer NOT NULL, -- 1 on the run's last day, in its first part
    cpu_ms             bigint NOT NULL,  -- allocated
    gpu_ms             bigint NOT NULL,
    core_us            bigint NOT NULL,
    charged_us         bigint NOT NULL,
    cpu_capped_us      bigint NOT NULL,  -- from here on, over what was measured
    cpu_available_us   bigint NOT NULL,
    gpu_busy_us        bigint NOT NULL,
    gpu_measured_us    bigint NOT NULL,
    memory_used_mib_ms bigint NOT NULL,
    memory_held_mib_ms bigint NOT NULL,
    covered_core_us    bigint NOT NULL,
    wasted_us          bigint,
    -- The rest is copied from the run, so that the rollups need no join.
    "user"             text COLLATE "C",
    account            text COLLATE "C",
    partition          text COLLATE "C",
    state              text COLLATE "C",
    booked             boolean NOT NULL,
    provisional        boolean NOT NULL DEFAULT false,
    wait_ms            bigint,           -- from submit to start; only where runs is 1
    PRIMARY KEY (raw_id, cluster, owner, ordinal, part, day)
);
CREATE INDEX ON run_day (day);
-- Provisional rows are few and change often, so they are read directly and are in no rollup.
CREATE INDEX ON run_day (day) WHERE provisional AND NOT booked;
