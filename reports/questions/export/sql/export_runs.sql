-- Follows export_chosen.sql.
SELECT to_json(r) FROM chosen r WHERE owner = '' AND ended_at IS NOT NULL ORDER BY ended_at, cluster, raw_id, ordinal
