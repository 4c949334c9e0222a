-- What keeps an installation whole over the years.

-- All before next_offset is stored, or in missed_offsets. Kafka's own note of that expires, and no backup holds it.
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

-- Two ingest processes may note ranges that overlap, so each counts only what it adds.
CREATE VIEW missed_messages AS
SELECT topic, found_at, greatest(next_offset - greatest(first_offset, max(next_offset) OVER earlier), 0) AS messages
FROM missed_offsets
WINDOW earlier AS (PARTITION BY topic, partition ORDER BY first_offset, next_offset
                   ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING);

-- How a scheduler's record that was set aside is to be read again. Only a whole record has a row: a piece of one, or
-- a row that its neighbours made suspect, could pass for a job if it were read alone.
CREATE TABLE set_aside_reading (
    digest  bytea PRIMARY KEY REFERENCES set_aside ON DELETE CASCADE,
    reading json NOT NULL
);

-- A program checks the schema when it connects, and notes the version in its session. This stops the writes of one
-- that was connected during an upgrade. Every new fact, and all settling, passes through one of these tables.
CREATE FUNCTION refuse_older_program() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    known constant integer := nullif(current_setting('jobtally.schema', true), '');
    newest constant integer := (SELECT max(version) FROM jobtally.migration WHERE known IS NOT NULL);
BEGIN
    IF newest > known THEN
        RAISE 'it now has schema version %, and this jobtally knows only up to %. Upgrade this program', newest, known;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER up_to_date AFTER INSERT OR UPDATE OR DELETE ON unsettled EXECUTE FUNCTION refuse_older_program();
CREATE TRIGGER up_to_date AFTER INSERT OR UPDATE OR DELETE ON statement EXECUTE FUNCTION refuse_older_program();

-- Departed users. Whoever stores facts reads this first, and so waits while a pseudonym is being given.
CREATE TABLE pseudonym (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash      text NOT NULL,    -- SHA-256 of the name, by which a record that comes again is known
    length    integer NOT NULL CHECK (length BETWEEN 1 AND 256), -- of the name, to find it within other text
    is_uid    boolean NOT NULL, -- the name is the user's number
    pseudonym text NOT NULL CHECK (length(pseudonym) BETWEEN 1 AND 64),
    until     timestamptz NOT NULL -- what starts later is of someone else, who was given the same name
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON pseudonym EXECUTE FUNCTION refuse_change();
