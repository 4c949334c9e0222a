-- One migrator at a time. The lock's numbers spell "jobt" and mean "the schema".
SELECT pg_advisory_xact_lock(1785684596, 1);
CREATE SCHEMA IF NOT EXISTS jobtally;
CREATE TABLE IF NOT EXISTS migration (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());
