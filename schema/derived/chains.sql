-- Chains: a job that reaches its time limit, and the job that carries on from it. See ingest/derive/chains.h.

CREATE TABLE chain_link (
    cluster         text COLLATE "C" NOT NULL,
    raw_id          text COLLATE "C" NOT NULL,
    started_at      timestamptz NOT NULL,
    ended_at        timestamptz NOT NULL,
    repeat_key      bigint NOT NULL,
    next_raw_id     text COLLATE "C" NOT NULL,
    next_started_at timestamptz NOT NULL
);
CREATE INDEX ON chain_link (raw_id);
CREATE INDEX ON chain_link (next_raw_id);
CREATE INDEX ON chain_link (repeat_key, ended_at);
CREATE INDEX ON run (repeat_key, ended_at) WHERE state = 'timeout';

-- A row for each statement that has written or deleted runs since the links were last brought up to date.
CREATE TABLE chain_change (
    repeat_keys bigint[] NOT NULL,
    first_start timestamptz NOT NULL,
    last_start  timestamptz NOT NULL
);
ALTER TABLE chain_change ALTER repeat_keys SET STORAGE EXTERNAL; -- hashes do not compress

CREATE FUNCTION note_chain_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO jobtally.chain_change
    SELECT array_agg(DISTINCT repeat_key), min(started_at), max(started_at) FROM changed
    WHERE owner = '' AND repeat_key IS NOT NULL HAVING count(*) > 0;
    RETURN NULL;
END $$;
CREATE TRIGGER inserted AFTER INSERT ON run REFERENCING NEW TABLE changed EXECUTE FUNCTION note_chain_change();
CREATE TRIGGER deleted AFTER DELETE ON run REFERENCING OLD TABLE changed EXECUTE FUNCTION note_chain_change();
