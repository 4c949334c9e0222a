-- Follows export_chosen.sql.
SELECT * FROM chosen WHERE owner = '' AND ended_at IS NOT NULL ORDER BY ended_at, cluster, raw_id, ordinal
