-- $1: a session's hash.
SELECT json_build_object('scope', scope, 'subject', subject, 'token', encode(token, 'hex'))
FROM sign_in s WHERE hash = decode($1, 'hex') AND NOT is_link AND is_live(s)
