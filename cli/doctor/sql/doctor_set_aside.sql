-- $1: how long ago is recent.
SELECT json_build_object('all', count(*), 'recent', count(*) FILTER (WHERE stored_at > now() - $1::interval))
FROM set_aside
