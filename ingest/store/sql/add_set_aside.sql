-- $1: refused input, as JSON. The same bytes from the same owner are kept once. Returns what is new.
INSERT INTO set_aside (digest, place, owner, reason, content)
SELECT sha256(convert_to(coalesce(owner, '') || ':' || content, 'UTF8')), place, owner, reason, decode(content, 'base64')
FROM json_to_recordset($1::json) AS r (place text, owner text, reason text, content text)
ORDER BY 1
ON CONFLICT DO NOTHING
RETURNING json_build_object('place', place, 'reason', reason)
