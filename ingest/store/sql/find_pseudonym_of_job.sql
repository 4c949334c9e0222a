-- $1 cluster, $2 raw id, $3: a time. The user of that id's nearest run within ten minutes, if that user is a pseudonym.
-- An id's first runs are found by the id, and any others by their time: || keeps the primary key out of that.
WITH near AS (
    SELECT * FROM run WHERE (raw_id, cluster, owner) = ($2::text, $1::text, '') AND ordinal <= 16
    UNION ALL
    SELECT * FROM run
    WHERE (raw_id || '', cluster, owner) = ($2, $1, '') AND ordinal > 16
      AND tstzrange(least(started_at, ended_at), ended_at, '[]')
          && tstzrange($3::timestamptz - interval '10 minutes', $3::timestamptz + interval '10 minutes', '[]')
)
SELECT to_json("user")
FROM (SELECT "user"
      FROM near, coalesce(ended_at, started_at + elapsed_ms * interval '1 ms') AS last_at,
           greatest(started_at - $3::timestamptz, $3::timestamptz - last_at, interval '0') AS distance
      WHERE distance <= interval '10 minutes'
      ORDER BY distance, ordinal DESC LIMIT 1) nearest
WHERE "user" IN (SELECT pseudonym FROM pseudonym)
