-- $1: a digest. That row, in the form that add_set_aside.sql takes.
SELECT json_build_object('place', place, 'owner', owner, 'reason', reason, 'stored_at', stored_at,
                         'content', encode(content, 'base64'))
FROM set_aside WHERE digest = decode($1, 'hex')
