-- $1: an import. $2: how many records its undo has removed. $3: the ledger's last entry before that.
SELECT json_build_object('id', id, 'file', file, 'removed', $2::bigint, 'charged_hours', charged_hours,
                         'conflicts', (SELECT count(*) FROM set_aside WHERE is_conflict(place, owner, content)))
FROM import, (SELECT coalesce(sum(charged_us), 0) / 3600e6 AS charged_hours FROM ledger WHERE id > $3::bigint) posted
WHERE id = $1::bigint
