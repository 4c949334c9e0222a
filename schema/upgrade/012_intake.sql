-- Some databases of version 11 have it already.
CREATE TABLE IF NOT EXISTS intake (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    read_until timestamptz NOT NULL,
    behind_at  timestamptz
);
-- Ingest is stopped for an upgrade. It ran at least until it stored the newest job.
INSERT INTO intake (read_until) SELECT stored_at FROM observation ORDER BY id DESC LIMIT 1 ON CONFLICT DO NOTHING;
