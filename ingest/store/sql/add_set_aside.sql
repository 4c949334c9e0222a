-- $1: refused input, as JSON; only restored rows have a stored_at. The same bytes from the same owner are kept once.
-- Returns the rows that are new.
INSERT INTO set_aside (digest, place, owner, reason, content, stored_at)
SELECT sha256(convert_to(coalesce(owner, '') || ':' || content, 'UTF8')), place, owner, reason,
       decode(content, 'base64'), coalesce(stored_at, now())
FROM json_to_recordset($1::json) AS r (place text, owner text, reason text, content text, stored_at timestamptz)
ORDER BY 1
ON CONFLICT DO NOTHING
RETURNING json_build_object('place', place, 'reason', reason)
