-- $1: only those whose id starts so, or NULL. $2: at most so many, the oldest first; or NULL.
-- The kind goes by the place first, because only jobtally writes a place's ending, while anybody may write a content.
SELECT json_build_object(
    'id', encode(substring(digest FOR 8), 'hex'), 'digest', encode(digest, 'hex'), 'stored', stored_at,
    'place', place, 'owner', owner, 'reason', reason, 'bytes', length(content), 'total', count(*) OVER (),
    'kind', CASE WHEN place ~ ', byte \d+$' THEN 'records'
                 WHEN is_conflict(place, owner, content) THEN 'conflict'
                 WHEN place = 'sacct' THEN 'sacct'
                 WHEN reading IS NOT NULL THEN 'scheduler'
                 WHEN substring(content FOR 17) = 'withheld: sha256 ' OR content = convert_to(place, 'UTF8') THEN 'withheld'
                 WHEN encode(substring(content FOR 40), 'escape') ~ '^\{\s*"type"\s*:\s*"(statement|record)"' THEN 'export'
                 ELSE 'fragment' END)
FROM set_aside
WHERE $1::text IS NULL OR starts_with(encode(digest, 'hex'), $1)
ORDER BY stored_at, place, digest LIMIT $2::bigint
