-- $1: a token's hash. Looking up a user's accounts here spares most requests a round trip.
SELECT json_build_object('scope', scope, 'subject', coalesce(subject, name), 'token', encode(hash, 'hex'),
                         'manages_nothing', scope = 'user' AND accounts_managed(subject, NULL) IS NULL)
FROM valid_tokens() WHERE hash = decode($1, 'hex')
