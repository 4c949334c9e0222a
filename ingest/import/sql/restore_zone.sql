-- $1: an export's time zone. It is taken over only while no day has been counted in another. Returns whether the
-- site now has it.
WITH changed AS (
    UPDATE site SET timezone = $1
    WHERE timezone <> $1 AND NOT EXISTS (SELECT FROM run) AND NOT EXISTS (SELECT FROM ledger)
      AND EXISTS (SELECT FROM pg_timezone_names WHERE name = $1)
    RETURNING 1
)
SELECT (timezone = $1 OR EXISTS (SELECT FROM changed))::integer FROM site
