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

INSERT INTO role_right VALUES
    ('jobtally_ingest', 'SELECT, INSERT, UPDATE ON kafka_position'),
    ('jobtally_ingest', 'SELECT, INSERT ON missed_offsets'),
    ('jobtally_admin', 'SELECT ON kafka_position, missed_offsets'),
    ('jobtally_serve', 'SELECT ON kafka_position, missed_offsets'),
    ('jobtally_read', 'SELECT ON kafka_position, missed_offsets');
