-- $1 cluster, $2 raw id, $3 owner. Takes the key out of the queue if its row still has the version $4. Otherwise new
-- facts have come, and it waits like any other.
WITH gone AS (
    DELETE FROM unsettled WHERE (cluster, raw_id, owner, xmin::text) = ($1, $2, $3, $4) RETURNING 1
)
UPDATE unsettled SET attempts = 0, failure = NULL WHERE (cluster, raw_id, owner) = ($1, $2, $3) AND NOT EXISTS (TABLE gone)
