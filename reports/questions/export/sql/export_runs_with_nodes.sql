-- Follows export_chosen.sql.
SELECT * FROM chosen LEFT JOIN run_nodes USING (cluster, raw_id, owner, ordinal)
WHERE owner = '' AND ended_at IS NOT NULL
ORDER BY ended_at, cluster, raw_id, ordinal
