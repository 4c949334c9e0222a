-- Facts: what schedulers and nodes reported, and how far each source has been read. Storing a fact again changes
-- nothing. Samples are in 3_samples.sql.
--
-- A job key is (cluster, raw_id, owner). The owner is '' except for runs of `jobtally run`.

-- A file that `jobtally import` took scheduler records from.
CREATE TABLE import (
    id      integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    file    text NOT NULL,
    posted  timestamptz NOT NULL DEFAULT now(),
    author  text NOT NULL,
    undone  boolean NOT NULL DEFAULT false
);
CREATE TRIGGER append_only BEFORE UPDATE OF id, file, posted, author OR DELETE OR TRUNCATE ON import
EXECUTE FUNCTION refuse_change();

-- The keys of the records that an import brought, new or not. Kept apart, so that a repeat rewrites no record.
CREATE TABLE import_batch (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    import  integer NOT NULL,
    cluster text COLLATE "C" NOT NULL,
    records integer NOT NULL,
    raw_ids text[] COLLATE "C" NOT NULL,
    digests bigint[] NOT NULL -- one for each raw id
);
CREATE TRIGGER append_only BEFORE UPDATE OF id, import, cluster, records, raw_ids OR DELETE OR TRUNCATE
ON import_batch EXECUTE FUNCTION refuse_change();

-- A scheduler's record of a run, or an admin's correction of one.
CREATE TABLE statement (
    cluster text COLLATE "C" NOT NULL,
    raw_id  text COLLATE "C" NOT NULL,
    digest  bigint NOT NULL, -- of the record but for its steps and version; for an open run, of its source and key
    said    json NOT NULL,
    -- False once it has come in another way: from a live source, an admin or an older release.
    only_imported boolean NOT NULL DEFAULT false,
    PRIMARY KEY (raw_id, cluster, digest)
);

-- One set of counters that a collector read for a job on a host, such as those of one cgroup.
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

-- A node's event records, byte for byte, so that keys which this release does not know are kept.
CREATE TABLE event (
    observation_id bigint NOT NULL,
    at             timestamptz NOT NULL,
    checksum       integer NOT NULL,
    record         bytea NOT NULL,
    PRIMARY KEY (observation_id, at, checksum)
);

-- The queue of job keys whose runs must be derived again. Whoever locks a row may derive that key in a batch.
CREATE TABLE unsettled (
    cluster    text COLLATE "C" NOT NULL,
    raw_id     text COLLATE "C" NOT NULL,
    owner      text COLLATE "C" NOT NULL,
    due_at     timestamptz NOT NULL, -- 'infinity' for history, which has no new facts, only new rules
    failure    text,        -- why the last try failed
    refresh_at timestamptz, -- if a running job only has more samples, an idle ingest may derive it from this time on
    attempts   integer NOT NULL DEFAULT 0, -- at reading its samples; see ingest/derive/isolated.h
    retry_at   timestamptz NOT NULL DEFAULT '-infinity', -- for a service, if the last attempt alone never ends
    PRIMARY KEY (cluster, raw_id, owner)
);
CREATE INDEX ON unsettled (due_at);
CREATE INDEX ON unsettled (refresh_at) WHERE refresh_at IS NOT NULL;
CREATE INDEX ON unsettled (owner, due_at) WHERE attempts = 0 AND due_at < 'infinity';
CREATE INDEX ON unsettled (attempts) WHERE attempts > 0;

-- Storing a fact and deriving a run both write one of these tables.
CREATE TRIGGER up_to_date AFTER INSERT OR UPDATE OR DELETE ON unsettled EXECUTE FUNCTION refuse_older_program();
CREATE TRIGGER up_to_date AFTER INSERT OR UPDATE OR DELETE ON statement EXECUTE FUNCTION refuse_older_program();

-- Input that could not be used.
CREATE TABLE set_aside (
    digest    bytea PRIMARY KEY,
    place     text NOT NULL,
    owner     text, -- of the file that it came in
    reason    text NOT NULL,
    content   bytea NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now(),
    -- The options with which a scheduler's record is read again. Only a whole record has them, because a piece of one
    -- could pass for a job if it were read alone.
    reading   json
);

-- How far a polled source has been read.
CREATE TABLE source (
    name        text PRIMARY KEY,
    called_at   timestamptz NOT NULL,
    watermark   timestamptz NOT NULL,               -- the next window starts here
    reviewed_at timestamptz NOT NULL DEFAULT now(), -- when the watermark last went back, for late records
    review_from timestamptz NOT NULL DEFAULT now()  -- how far, at least, it goes back next time
);

-- Until when ingest has stored all that the nodes sent. It has no row until an ingest has read from nodes.
CREATE TABLE intake (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    read_until timestamptz NOT NULL,
    behind_at  timestamptz -- when an ingest process last had a backlog
);

-- How far each followed log file has been read.
CREATE TABLE followed (
    digest      text PRIMARY KEY, -- of its first line
    bytes       bigint NOT NULL,
    next_line   bigint NOT NULL,
    reader      text NOT NULL,    -- of its format
    last_digest text NOT NULL     -- of the last bytes that were read
);

-- Every message before next_offset is stored, or is in missed_offsets. Kafka's own committed offsets cannot be used,
-- because they expire and are not in the database's backups.
CREATE TABLE kafka_position (
    topic       text NOT NULL,
    partition   integer NOT NULL,
    next_offset bigint NOT NULL,
    PRIMARY KEY (topic, partition)
);

-- Messages that Kafka removed before they were read.
CREATE TABLE missed_offsets (
    topic        text NOT NULL,
    partition    integer NOT NULL,
    first_offset bigint NOT NULL,
    next_offset  bigint NOT NULL CHECK (next_offset > first_offset), -- exclusive
    found_at     timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (topic, partition, first_offset, next_offset)
);

-- Two ingest processes may note ranges that overlap, so each range counts only the messages that it adds.
CREATE VIEW missed_messages AS
SELECT topic, found_at, greatest(next_offset - greatest(first_offset, max(next_offset) OVER earlier), 0) AS messages
FROM missed_offsets
WINDOW earlier AS (PARTITION BY topic, partition ORDER BY first_offset, next_offset
                   ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING);
