-- $1: a link's hash. Of several who follow it at once, one gets the row.
DELETE FROM sign_in s WHERE hash = decode($1, 'hex') AND is_link AND is_live(s)
RETURNING json_build_object('scope', scope, 'subject', subject, 'token', encode(token, 'hex'))
