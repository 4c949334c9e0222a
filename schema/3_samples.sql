-- Samples arrive as chunks, in partitions that are numbered by arrival. Compaction merges a partition's chunks into
-- segments, and then drops it.

-- The partitions from oldest_part to open_part exist. The chunks up to (merged_part, merged_to), in the order of
-- partition and observation, are already in segments.
CREATE TABLE compaction (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    oldest_part integer NOT NULL,
    open_part   integer NOT NULL,
    opened_at   timestamptz NOT NULL,
    merged_part integer NOT NULL,
    merged_to   bigint NOT NULL,
    merged_by   xid -- the transaction that finished the partition before merged_part
);
INSERT INTO compaction VALUES (true, 1, 1, now(), 1, 0);

-- The partition to write to. It stays open until the caller's transaction ends.
CREATE FUNCTION open_part() RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1785684596, 60);
    RETURN (SELECT open_part FROM jobtally.compaction);
END $$;

-- A node's chunk records, byte for byte, so that metrics which this release does not know are kept.
CREATE TABLE chunk (
    observation_id bigint NOT NULL,
    at             timestamptz NOT NULL,
    checksum       integer NOT NULL,
    record         bytea NOT NULL,
    part           integer NOT NULL DEFAULT open_part()
) PARTITION BY LIST (part);

-- The first partition is made as close_part makes the later ones.
CREATE TABLE chunk_1 (LIKE chunk, PRIMARY KEY (observation_id, at, checksum)) WITH (autovacuum_enabled = false);
ALTER TABLE chunk ATTACH PARTITION chunk_1 FOR VALUES IN (1);

CREATE TABLE segment (
    observation_id bigint NOT NULL,
    at             timestamptz NOT NULL,
    last_at        timestamptz NOT NULL,
    detailed_since timestamptz DEFAULT now(), -- when it was written; NULL if it is downsampled
    checksum       integer NOT NULL,
    record         bytea NOT NULL,
    PRIMARY KEY (observation_id, at, checksum)
);
ALTER TABLE segment ALTER record SET STORAGE EXTERNAL; -- A segment is compressed already.
CREATE INDEX ON segment (detailed_since) WHERE detailed_since IS NOT NULL;

CREATE VIEW unmerged_chunk AS
SELECT observation_id, at, checksum, record FROM chunk
WHERE part >= (SELECT merged_part FROM compaction)
  AND (part > (SELECT merged_part FROM compaction) OR observation_id > (SELECT merged_to FROM compaction));

-- Everything that nodes sent, with each sample at least once.
CREATE VIEW node_record AS
SELECT observation_id, at, at AS last_at, checksum, record FROM event
UNION ALL SELECT observation_id, at, last_at, checksum, record FROM segment
UNION ALL SELECT observation_id, at, at, checksum, record FROM unmerged_chunk;

-- The next two functions have the rights of the schema's owner; roles.sql says who may call them. Other sessions queue
-- behind a request for a lock, so each function waits only briefly, and returns false if it gave up.

-- Closes the open partition and opens a new one.
CREATE FUNCTION close_part(expected integer) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '200ms' AS $$
DECLARE
    name constant text := 'chunk_' || expected + 1;
BEGIN
    PERFORM pg_advisory_xact_lock(1785684596, 60);
    UPDATE jobtally.compaction SET open_part = open_part + 1, opened_at = now() WHERE open_part = expected;
    IF FOUND THEN
        -- Attaching, unlike creating it as a partition, does not wait for readers.
        EXECUTE format('CREATE TABLE jobtally.%I (LIKE jobtally.chunk, PRIMARY KEY (observation_id, at, checksum)) '
                       'WITH (autovacuum_enabled = false)', name);
        EXECUTE format('ALTER TABLE jobtally.chunk ATTACH PARTITION jobtally.%I FOR VALUES IN (%s)',
                       name, expected + 1);
    END IF;
    RETURN true;
EXCEPTION
    WHEN lock_not_available THEN RETURN false;
END $$;

-- Drops the partitions that have been merged, unless a snapshot from before the merge still needs them. An export or
-- pg_dump may hold such a snapshot before it has taken any lock.
CREATE FUNCTION drop_merged_parts() RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
DECLARE
    state jobtally.compaction;
BEGIN
    SELECT * INTO state FROM jobtally.compaction FOR UPDATE;
    IF state.oldest_part >= least(state.merged_part, state.open_part) THEN
        RETURN true;
    END IF;
    -- The second bound is for a dump that was restored into another server, whose numbers mean something else.
    IF EXISTS (SELECT FROM pg_stat_activity
               WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL
                 AND age(backend_xmin) >= age(state.merged_by) AND age(state.merged_by) > 0) THEN
        RETURN false;
    END IF;
    LOCK ONLY jobtally.chunk;
    FOR part IN state.oldest_part .. least(state.merged_part, state.open_part) - 1 LOOP
        EXECUTE format('DROP TABLE jobtally.%I', 'chunk_' || part);
    END LOOP;
    UPDATE jobtally.compaction SET oldest_part = least(merged_part, open_part);
    RETURN true;
EXCEPTION
    WHEN lock_not_available OR dependent_objects_still_exist THEN RETURN false;
END $$;
