-- $1: the mark of what the caller has. No row if that still holds.
SELECT json_build_object('mark', mark, 'rows', (SELECT json_agg(p ORDER BY until) FROM pseudonym p))
FROM (SELECT concat(count(*), ' ', max(until)) AS mark FROM pseudonym) latest
WHERE mark IS DISTINCT FROM $1::text
