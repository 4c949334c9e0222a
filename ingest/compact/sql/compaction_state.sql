-- What there is to do. The open partition is to be closed once it is $1 ms old or has $2 bytes, and segments are to be
-- downsampled after $3 ms.
SELECT json_build_object(
    'open_part', open_part, 'merged_part', merged_part, 'merged_to', merged_to,
    'close', size > 0 AND (opened_at <= now() - $1::bigint * interval '1 ms' OR size >= $2::bigint),
    'merge', merged_part < open_part,
    'drop', oldest_part < merged_part,
    'downsample', (SELECT min(detailed_since) FROM segment) <= now() - $3::bigint * interval '1 ms')
FROM compaction, pg_relation_size(to_regclass('chunk_' || open_part)) size
