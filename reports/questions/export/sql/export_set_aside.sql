-- A whole spool file may have been set aside, which is more than a line may hold: so in pieces of 96 KiB.
SELECT json_build_object('type', 'set_aside', 'data', json_build_object(
    'place', place, 'owner', owner, 'reason', reason, 'stored_at', stored_at,
    'content', translate(encode(substring(content FROM at + 1 FOR 98304), 'base64'), E'\n', ''),
    'more', at + 98304 < length(content)))
FROM set_aside, generate_series(0, greatest(length(content) - 1, 0), 98304) AS at
ORDER BY digest, at
