-- $1: a token's hash.
SELECT json_build_object('scope', scope, 'subject', coalesce(subject, name), 'token', encode(hash, 'hex'))
FROM valid_tokens() WHERE hash = decode($1, 'hex')
