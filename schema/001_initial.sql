-- The first schema. A released migration never changes: add the next number instead.
-- Amounts ending in _us are millionths of a core-second. NULL means unknown, never zero.

CREATE TABLE site (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    timezone text NOT NULL
);
INSERT INTO site (timezone) VALUES ('UTC');

CREATE TABLE rate_version (
    version    integer PRIMARY KEY CHECK (version > 0), -- 0 stands for the built-in rates
    valid_from timestamptz NOT NULL,
    text       text NOT NULL,
    loaded_at  timestamptz NOT NULL DEFAULT now(),
    loaded_by  text NOT NULL
);

-- Facts: what the sources said. Storing one again changes nothing.
-- A job key is (cluster, raw_id, owner); owner is '' except for self runs.

CREATE TABLE statement (
    cluster text COLLATE "C" NOT NULL,
    raw_id  text COLLATE "C" NOT NULL,
    digest  bigint NOT NULL, -- of all of it once finished; while open, of the source and the run only
    said    json NOT NULL,
    PRIMARY KEY (raw_id, cluster, digest)
);

CREATE TABLE observation (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    cluster   text COLLATE "C" NOT NULL,
    raw_id    text COLLATE "C" NOT NULL,
    owner     text COLLATE "C" NOT NULL,
    host      text COLLATE "C" NOT NULL,
    token     bigint NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (cluster, raw_id, owner, host, token)
);

-- Both hold records byte for byte, so a metric or key that this release does not know is kept.
CREATE TABLE chunk (
    observation_id bigint NOT NULL,
    at             timestamptz NOT NULL,
    checksum       integer NOT NULL,
    record         bytea NOT NULL,
    PRIMARY KEY (observation_id, at, checksum)
);
CREATE TABLE event (LIKE chunk INCLUDING ALL);

CREATE TABLE set_aside (
    digest    bytea PRIMARY KEY,
    place     text NOT NULL,
    owner     text, -- of the file that it came in
    reason    text NOT NULL,
    content   bytea NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now()
);

-- Job keys whose facts are newer than their runs. Holding the row is the right to settle the key.
CREATE TABLE unsettled (
    cluster text COLLATE "C" NOT NULL,
    raw_id  text COLLATE "C" NOT NULL,
    owner   text COLLATE "C" NOT NULL,
    due_at  timestamptz NOT NULL,
    failure text, -- why the last try failed
    PRIMARY KEY (cluster, raw_id, owner)
);
CREATE INDEX ON unsettled (due_at);

-- How far a polled source has been read.
CREATE TABLE source (
    name        text PRIMARY KEY,
    called_at   timestamptz NOT NULL,
    watermark   timestamptz NOT NULL,               -- the next window starts here
    reviewed_at timestamptz NOT NULL DEFAULT now(), -- when the watermark last went back, for late records
    review_from timestamptz NOT NULL DEFAULT now()  -- how far, at least, it goes back next time
);

-- How far each followed log file has been read.
CREATE TABLE followed (
    digest    text PRIMARY KEY, -- of its first line
    bytes     bigint NOT NULL,
    next_line bigint NOT NULL
);

-- Derived from facts and rates, and replaced per job key.

CREATE TABLE run (
    cluster                 text COLLATE "C" NOT NULL,
    raw_id                  text COLLATE "C" NOT NULL,
    owner                   text COLLATE "C" NOT NULL,
    ordinal                 integer NOT NULL,
    job_id                  text COLLATE "C" NOT NULL,
    parent_id               text COLLATE "C",
    job_since               timestamptz NOT NULL, -- shared by the runs of one job
    latest                  boolean NOT NULL,
    provisional             boolean NOT NULL,
    booked                  boolean NOT NULL,
    source                  text NOT NULL,
    name                    text,
    "user"                  text COLLATE "C",
    account                 text COLLATE "C",
    partition               text COLLATE "C",
    qos                     text,
    reservation             text,
    constraints             text,
    state                   text,
    exit_code               bigint,
    exit_signal             bigint,
    submitted_at            timestamptz,
    started_at              timestamptz NOT NULL,
    ended_at                timestamptz,
    elapsed_ms              bigint NOT NULL,
    time_limit_ms           bigint,
    hosts                   text,
    nodes                   bigint,
    cpus                    bigint,
    gpus                    bigint,
    gpu_types               text,
    memory_bytes            bigint,
    stated_cpu_us           bigint,
    stated_memory_bytes     bigint,
    stated_oom              boolean NOT NULL,
    rate_version            integer NOT NULL,
    core_us                 bigint,
    charged_us              bigint,
    charge_parts            json NOT NULL,
    cpu_used_us             bigint,
    cpu_capped_us           bigint,
    cpu_available_us        bigint,
    cpu_partial             boolean NOT NULL,
    memory_peak_bytes       bigint,
    memory_node_peak_bytes  bigint,
    memory_bound_bytes      bigint,
    memory_cache_peak_bytes bigint,
    memory_partial          boolean NOT NULL,
    cpu_stated              boolean NOT NULL,
    memory_stated           boolean NOT NULL,
    gpus_measured           bigint,
    gpus_idle               bigint,
    gpu_load_ppm            bigint,
    gpu_memory_peak_bytes   bigint,
    io_read_bytes           bigint,
    io_write_bytes          bigint,
    io_syscall_read_bytes   bigint,
    io_syscall_write_bytes  bigint,
    energy_mj               bigint,
    covered_ms              bigint,
    held_ms                 bigint,
    findings                jsonb NOT NULL,
    findings_version        integer NOT NULL,
    PRIMARY KEY (raw_id, cluster, owner, ordinal)
);
CREATE INDEX ON run (job_id) WHERE job_id <> raw_id;
CREATE INDEX ON run (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX ON run (started_at) WHERE ended_at IS NULL;
CREATE INDEX ON run (started_at) WHERE latest;
CREATE INDEX ON run ("user", started_at);
CREATE INDEX ON run (account, started_at);

-- The one rule of who sees what. Every report reads runs through it; NULL for both means an admin.
CREATE FUNCTION visible_runs(as_user text, as_account text) RETURNS SETOF run LANGUAGE sql STABLE AS $$
    SELECT * FROM jobtally.run WHERE (as_user IS NULL OR "user" = as_user) AND (as_account IS NULL OR account = as_account)
$$;

-- Apart from run, so that lists never read it. A run of one class that no collector saw has no row.
CREATE TABLE run_nodes (
    cluster text COLLATE "C" NOT NULL,
    raw_id  text COLLATE "C" NOT NULL,
    owner   text COLLATE "C" NOT NULL,
    ordinal integer NOT NULL,
    by_node json NOT NULL,
    PRIMARY KEY (raw_id, cluster, owner, ordinal)
);

-- A run's amounts, split by the site's days and by part of the charge. They add up to the run's exactly.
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
    PRIMARY KEY (raw_id, cluster, owner, ordinal, part, day)
);
CREATE INDEX ON run_day (day);

-- History: a changed charge adds the difference. An entry names its run by the run's own key, so it outlives
-- any change to the table run.
CREATE TABLE ledger (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    posted_at    timestamptz NOT NULL DEFAULT statement_timestamp(), -- not now(), which is before any wait for a lock
    kind         text NOT NULL, -- 'usage'
    cluster      text COLLATE "C" NOT NULL,
    raw_id       text COLLATE "C" NOT NULL,
    owner        text COLLATE "C" NOT NULL,
    started_at   timestamptz NOT NULL,
    submitted_at timestamptz,
    "user"       text COLLATE "C",
    account      text COLLATE "C",
    partition    text COLLATE "C",
    class        text COLLATE "C" NOT NULL,
    day          date NOT NULL,
    rate_version integer NOT NULL,
    charged_us   bigint NOT NULL
);
CREATE INDEX ON ledger (raw_id, cluster, owner);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME;
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger EXECUTE FUNCTION refuse_change();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON rate_version EXECUTE FUNCTION refuse_change();

CREATE TABLE token (
    hash       bytea PRIMARY KEY, -- SHA-256; the token itself is never stored
    name       text NOT NULL,
    scope      text NOT NULL CHECK (scope IN ('admin', 'user', 'account')),
    subject    text CHECK ((subject IS NULL) = (scope = 'admin')),
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);
CREATE UNIQUE INDEX ON token (name) WHERE revoked_at IS NULL;
