-- $1 cluster, $2 raw id, $3: a moment. The pseudonym whose run of that id is nearest to it, if that is near at all.
SELECT to_json("user")
FROM (SELECT "user"
      FROM run, coalesce(ended_at, started_at + elapsed_ms * interval '1 ms') AS last_at,
           greatest(started_at - $3::timestamptz, $3::timestamptz - last_at, interval '0') AS distance
      WHERE (raw_id, cluster, owner) = ($2::text, $1::text, '') AND distance <= interval '10 minutes'
      ORDER BY distance, ordinal DESC LIMIT 1) nearest
WHERE "user" IN (SELECT pseudonym FROM pseudonym)
