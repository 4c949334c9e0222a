-- One object, whose keys are the hashes of all valid tokens, links and sessions.
SELECT coalesce(json_object_agg(encode(hash, 'hex'), true), '{}')
FROM (SELECT hash FROM valid_tokens() UNION ALL SELECT hash FROM sign_in s WHERE is_live(s)) secret
