-- $1 cluster, $2 raw id, $3 a time. When the id's next run started. It only cuts samples off, and is never shown.
SELECT to_json(started_at) FROM run
WHERE (raw_id, cluster, owner) = ($2::text, $1::text, '') AND started_at > $3::timestamptz
ORDER BY started_at LIMIT 1
