-- $1 cluster, $2 raw id, $3: a time. The user of that id's nearest run within ten minutes, if that user is a pseudonym.
SELECT to_json("user")
FROM (SELECT "user"
      FROM run, coalesce(ended_at, started_at + elapsed_ms * interval '1 ms') AS last_at,
           greatest(started_at - $3::timestamptz, $3::timestamptz - last_at, interval '0') AS distance
      WHERE (raw_id, cluster, owner) = ($2::text, $1::text, '') AND distance <= interval '10 minutes'
      ORDER BY distance, ordinal DESC LIMIT 1) nearest
WHERE "user" IN (SELECT pseudonym FROM pseudonym)
