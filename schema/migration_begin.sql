-- Every `jobtally init` runs this first, so that it can read which versions the database has.
CREATE SCHEMA IF NOT EXISTS jobtally;
CREATE TABLE IF NOT EXISTS migration (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());
